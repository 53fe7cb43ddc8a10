#include "backtracer/symbols/dataflow/trace.h"

#include "backtracer/arch/arch.h"

enum {
    RESULT_REGISTER = 0, /* on both CPUs */
    DEPTH_MAX = 96,
    EFFORT_MAX = 1 << 21, /* steps that are looked at */
    EVALUATION_EFFORT = 16,
    UNKNOWN_STORE_SIZE = 64,
};

/* A register, or else a slot of the frame. */
struct home {
    int reg;
    int64_t offset;
    unsigned size;
    uint64_t number;
    struct origins origins;
    struct home *next_slot;
};

struct slot_store {
    int step;
    size_t move;
    int64_t offset;
    unsigned size;
    struct slot_store *next;
};

enum fact {
    FACT_WRITTEN,
    FACT_JOINED,
    FACT_LOADED,
};

static uint64_t key_of(enum fact fact, int step, uint64_t detail)
{
    return (detail << 32 | (uint32_t)step) << 2 | fact;
}

static struct sum *remember(struct trace *trace, uint64_t key, struct sum sum)
{
    struct sum *kept = arena_alloc(trace->arena, sizeof *kept);
    *kept = sum;
    address_table_put(&trace->known, key, kept);
    return kept;
}

static struct sum new_atom(struct trace *trace, struct atom atom)
{
    struct atom *kept = arena_alloc(trace->arena, sizeof *kept);
    *kept = atom;
    return sum_of_atom(kept);
}

static bool spend(struct trace *trace, size_t effort)
{
    trace->effort += effort;
    return trace->effort < EFFORT_MAX;
}

static bool is_in_frame(const struct trace *trace, const struct sum *address)
{
    return !address->is_unknown && address->count == 1 && address->terms->atom == &trace->frame &&
           address->terms->factor == 1;
}

static bool overlaps(const struct slot_store *store, const struct home *slot)
{
    uint64_t distance = (uint64_t)store->offset - (uint64_t)slot->offset;
    return distance < slot->size || -distance < (store->size ? store->size : UNKNOWN_STORE_SIZE);
}

static struct sum evaluate(struct trace *trace, int step, size_t move_count,
                           const struct flow_sum *sum)
{
    struct sum value = sum_constant(sum->offset);
    if (sum->base != FLOW_NO_REGISTER)
        value = sum_add(value, 1, trace_register(trace, step, move_count, sum->base));
    if (sum->index == FLOW_NO_REGISTER)
        return value;
    struct sum index = trace_register(trace, step, move_count, sum->index);
    return sum_add(value, (int64_t)sum->scale,
                   sum_narrow(index, sum->index_size, sum->is_index_signed));
}

struct sum trace_address(struct trace *trace, int step, size_t move)
{
    struct flow flow = code_flow(trace->code, step);
    return move < flow.move_count ? evaluate(trace, step, move, &flow.moves[move].sum)
                                  : SUM_UNKNOWN;
}

static struct sum loaded_by(struct trace *trace, int step, size_t move, unsigned size)
{
    uint64_t key = key_of(FACT_LOADED, step, move);
    struct sum *known = address_table_get(&trace->known, key);
    if (known)
        return *known;
    known = remember(
        trace, key,
        new_atom(trace, (struct atom){ATOM_LOAD, step, NULL, SUM_UNKNOWN, size, trace->loads}));
    struct atom *load = trace->loads = known->terms->atom;
    load->address = trace_address(trace, step, move);
    return *known;
}

static struct sum stored_by(struct trace *trace, int step, const struct home *slot)
{
    struct sum value = SUM_UNKNOWN;
    for (const struct slot_store *store = trace->stores; store; store = store->next) {
        if (store->step != step || !overlaps(store, slot))
            continue;
        int reg = code_flow(trace->code, step).moves[store->move].reg;
        if (store->offset != slot->offset || store->size < slot->size || reg == FLOW_NO_REGISTER)
            return SUM_UNKNOWN;
        value = sum_narrow(trace_register(trace, step, store->move, reg), slot->size, false);
    }
    return value;
}

static struct sum written_by(struct trace *trace, int step, struct home *home)
{
    uint64_t key = key_of(FACT_WRITTEN, step, home->number);
    struct sum *known = address_table_get(&trace->known, key);
    if (known)
        return *known;
    known = remember(trace, key, new_atom(trace, (struct atom){ATOM_OPAQUE, step, home}));
    if (step >= trace->code->instruction_count)
        return *known;
    struct flow flow = code_flow(trace->code, step);
    struct sum value = SUM_UNKNOWN;
    if (flow.control == FLOW_CALL && home->reg == RESULT_REGISTER)
        known->terms->atom->kind = ATOM_RESULT;
    else if (home->reg == FLOW_NO_REGISTER)
        value = stored_by(trace, step, home);
    else if (flow.control != FLOW_CALL && flow.control != FLOW_UNKNOWN &&
             !(flow.clobbered & REGISTER_BIT(home->reg)))
        value = trace_register(trace, step, flow.move_count, home->reg);
    if (!value.is_unknown)
        *known = value;
    return *known;
}

static struct sum held_before(struct trace *trace, int step, struct home *home)
{
    struct origin origin = origins_before(&home->origins, step);
    if (!origin.is_join)
        return written_by(trace, origin.step, home);
    uint64_t key = key_of(FACT_JOINED, origin.step, home->number);
    struct sum *known = address_table_get(&trace->known, key);
    if (known)
        return *known;
    known = remember(trace, key, new_atom(trace, (struct atom){ATOM_JOIN, origin.step, home}));
    /* Loops with several entries leave joins that join nothing. */
    int writers[ORIGINS_WRITERS_MAX];
    if (spend(trace, (size_t)trace->code->count / 8) &&
        origins_writers(&home->origins, origin.step, writers) == 1)
        *known = written_by(trace, *writers, home);
    return *known;
}

static struct home *add_home(struct trace *trace, struct home home, const bool *writes)
{
    struct home *kept = arena_alloc(trace->arena, sizeof *kept);
    *kept = home;
    kept->origins = origins_find(trace->code, writes, trace->arena);
    return kept;
}

static struct home *home_of_register(struct trace *trace, int reg)
{
    const struct code *code = trace->code;
    if (trace->registers[reg])
        return trace->registers[reg];
    bool *writes = arena_alloc(trace->arena, (size_t)code->count);
    for (int i = 0; i < code->count; i++)
        writes[i] = i == code->caller || (code->steps[i].written & REGISTER_BIT(reg));
    return trace->registers[reg] = add_home(trace, (struct home){reg, .number = reg}, writes);
}

static struct sum frame_plus(struct trace *trace, uint64_t offset)
{
    trace->frame.kind = ATOM_FRAME;
    return sum_add(sum_constant(offset), 1, sum_of_atom(&trace->frame));
}

static struct sum find_register(struct trace *trace, int step, size_t move_count, int reg)
{
    struct flow flow = move_count ? code_flow(trace->code, step) : (struct flow){0};
    for (size_t i = MIN(move_count, flow.move_count); i-- > 0;) {
        const struct flow_move *move = &flow.moves[i];
        if (move->reg == reg && move->kind == FLOW_LOAD)
            return loaded_by(trace, step, i, move->size);
        if (move->reg == reg && move->multiplies)
            return sum_multiply(evaluate(trace, step, i, &move->sum),
                                trace_register(trace, step, i, reg));
        if (move->reg == reg && move->kind == FLOW_SET)
            return sum_narrow(evaluate(trace, step, i, &move->sum), move->size, move->is_signed);
    }
    if (reg == arch.sp && trace->code->steps[step].has_sp)
        return frame_plus(trace, trace->code->steps[step].sp);
    return reg == FLOW_TEMPORARY ? SUM_UNKNOWN
                                 : held_before(trace, step, home_of_register(trace, reg));
}

struct sum trace_register(struct trace *trace, int step, size_t move_count, int reg)
{
    if (reg < 0 || reg >= FLOW_REGISTERS || trace->depth == DEPTH_MAX ||
        !spend(trace, EVALUATION_EFFORT))
        return SUM_UNKNOWN;
    trace->depth++;
    struct sum value = find_register(trace, step, move_count, reg);
    trace->depth--;
    return value;
}

struct sum trace_entry_value(struct trace *trace, int reg)
{
    if (reg == arch.sp)
        return frame_plus(trace, 0);
    if (reg < 0 || reg >= FLOW_TEMPORARY || trace->begins_midway)
        return SUM_UNKNOWN;
    return written_by(trace, trace->code->caller, home_of_register(trace, reg));
}

/* Compilers reach the slots whose addresses nobody takes by these two registers alone. */
static void list_stores(struct trace *trace)
{
    for (int step = 0; step < trace->code->instruction_count; step++) {
        if (!trace->code->steps[step].stores)
            continue;
        struct flow flow = code_flow(trace->code, step);
        for (size_t i = 0; i < flow.move_count; i++) {
            const struct flow_move *move = &flow.moves[i];
            if (move->kind != FLOW_STORE || move->sum.index != FLOW_NO_REGISTER ||
                (move->sum.base != arch.sp && move->sum.base != arch.fp))
                continue;
            struct sum address = evaluate(trace, step, i, &move->sum);
            if (!is_in_frame(trace, &address))
                continue;
            struct slot_store *store = arena_alloc(trace->arena, sizeof *store);
            *store = (struct slot_store){step, i, address.offset, move->size, trace->stores};
            trace->stores = store;
        }
    }
}

struct sum trace_slot(struct trace *trace, int step, const struct sum *address, unsigned size)
{
    if (!is_in_frame(trace, address) || !size || size > sizeof(uint64_t))
        return SUM_UNKNOWN;
    struct home *slot = trace->slots;
    while (slot && (slot->offset != address->offset || slot->size != size))
        slot = slot->next_slot;
    if (slot)
        return held_before(trace, step, slot);

    if (!trace->slots)
        list_stores(trace);
    if (!spend(trace, (size_t)trace->code->count))
        return SUM_UNKNOWN;
    struct home home = {FLOW_NO_REGISTER, address->offset, size,
                        trace->slots ? trace->slots->number + 1 : FLOW_REGISTERS,
                        .next_slot = trace->slots};
    bool *writes = arena_alloc(trace->arena, (size_t)trace->code->count);
    writes[trace->code->caller] = true;
    for (const struct slot_store *store = trace->stores; store; store = store->next)
        writes[store->step] |= overlaps(store, &home);
    trace->slots = add_home(trace, home, writes);
    return held_before(trace, step, trace->slots);
}

struct sum trace_find_load(const struct trace *trace, const struct sum *address)
{
    struct atom *found = NULL;
    for (struct atom *load = trace->loads; load; load = load->next_load) {
        if (load->size != sizeof(uint64_t) || !sum_equals(&load->address, address))
            continue;
        if (found)
            return SUM_UNKNOWN;
        found = load;
    }
    return found ? sum_of_atom(found) : SUM_UNKNOWN;
}

bool trace_is_overwritten(struct trace *trace, const struct atom *load, int step)
{
    if (is_in_frame(trace, &load->address))
        return false;
    for (int at = load->step; at < step && spend(trace, 1); at++) {
        struct flow flow =
            trace->code->steps[at].stores ? code_flow(trace->code, at) : (struct flow){0};
        for (size_t i = 0; i < flow.move_count; i++) {
            struct sum address = evaluate(trace, at, i, &flow.moves[i].sum);
            if (flow.moves[i].kind == FLOW_STORE && sum_equals(&address, &load->address))
                return true;
        }
    }
    return !spend(trace, 0);
}

/* What all the ways to a join bring, but for those that only add a constant to it. */
static struct sum look_through_join(struct trace *trace, struct atom *join)
{
    int writers[ORIGINS_WRITERS_MAX];
    size_t count = spend(trace, (size_t)trace->code->count)
                       ? origins_writers(&join->home->origins, join->step, writers)
                       : 0;
    struct sum start = SUM_UNKNOWN;
    int64_t stride = 0;
    for (size_t i = 0; i < count; i++) {
        struct sum value = written_by(trace, writers[i], join->home);
        struct sum added = sum_add(value, -1, sum_of_atom(join));
        if (sum_is_constant(&added) && (!stride || !added.offset || added.offset == stride))
            stride = added.offset ? added.offset : stride;
        else if (!sum_has_atom(&value, join) && (start.is_unknown || sum_equals(&start, &value)))
            start = value;
        else
            return SUM_UNKNOWN;
    }
    return sum_add(start, stride, new_atom(trace, (struct atom){ATOM_TURNS}));
}

bool trace_expand(struct trace *trace, struct sum *sum)
{
    for (size_t i = 0; i < sum->count; i++) {
        struct term term = sum->terms[i];
        struct sum inside = SUM_UNKNOWN;
        if (term.atom->kind == ATOM_JOIN)
            inside = look_through_join(trace, term.atom);
        else if (term.atom->kind == ATOM_LOAD)
            inside = trace_slot(trace, term.atom->step, &term.atom->address, term.atom->size);
        if (inside.is_unknown)
            continue;
        *sum = sum_add(sum_add(*sum, -1, (struct sum){{term}, 1}), term.factor,
                       sum_narrow(inside, term.width, true));
        return !sum->is_unknown;
    }
    return false;
}

void trace_deinit(struct trace *trace)
{
    address_table_deinit(&trace->known);
}
