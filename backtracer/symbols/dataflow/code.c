#include "backtracer/symbols/dataflow/code.h"

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"

struct edge {
    int from, to;
};

struct edges {
    struct edge *all;
    size_t count;
};

static struct step step_of(const struct flow *flow, uint64_t address, const uint8_t *bytes)
{
    struct step step = {address,         flow->target,       bytes,
                        flow->clobbered, .size = flow->size, .control = flow->control};
    for (const struct flow_move *move = flow->moves; move < flow->moves + flow->move_count;
         move++) {
        step.stores |= move->kind == FLOW_STORE;
        if (move->kind != FLOW_STORE && move->reg != FLOW_NO_REGISTER)
            step.written |= REGISTER_BIT(move->reg);
    }
    if (flow->control == FLOW_CALL)
        step.written |= ~(arch.preserved | REGISTER_BIT(arch.sp));
    if (flow->control == FLOW_UNKNOWN)
        step.written |= ~(REGISTER_BIT(arch.sp) | REGISTER_BIT(arch.fp));
    step.is_idle = flow->control == FLOW_NEXT && !flow->move_count && !step.written;
    return step;
}

struct flow code_flow(const struct code *code, int step)
{
    const struct step *at = &code->steps[step];
    return code->flows ? code->flows[step] : flow_decode(at->bytes, at->size, at->address);
}

int code_step_at(const struct code *code, uint64_t address)
{
    int low = 0;
    for (int high = code->instruction_count; low < high;) {
        int middle = low + (high - low) / 2;
        if (code->steps[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && address - code->steps[low - 1].address < code->steps[low - 1].size ? low - 1
                                                                                     : NO_STEP;
}

static int next_of(const struct code *code, int from)
{
    const struct step *step = &code->steps[from];
    bool goes_on = step->control != FLOW_JUMP && step->control != FLOW_END &&
                   from + 1 < code->instruction_count &&
                   step[1].address == step->address + step->size;
    return goes_on ? from + 1 : NO_STEP;
}

static int target_of(const struct code *code, int from)
{
    const struct step *step = &code->steps[from];
    bool jumps = (step->control == FLOW_JUMP || step->control == FLOW_BRANCH) && step->target;
    return jumps ? code_step_at(code, step->target) : NO_STEP;
}

static bool is_computed_jump(const struct step *step)
{
    return step->control == FLOW_JUMP && !step->target;
}

static bool find_sp_after(const struct code *code, int from, uint64_t *sp)
{
    const struct step *step = &code->steps[from];
    *sp = step->sp;
    if (!step->has_sp || !(step->written & REGISTER_BIT(arch.sp)))
        return step->has_sp;
    struct flow flow = code_flow(code, from);
    for (const struct flow_move *move = flow.moves; move < flow.moves + flow.move_count; move++) {
        if (move->kind == FLOW_STORE || move->reg != arch.sp)
            continue;
        if (move->kind != FLOW_SET || move->sum.base != arch.sp ||
            move->sum.index != FLOW_NO_REGISTER)
            return false;
        *sp += move->sum.offset;
    }
    return !(flow.clobbered & REGISTER_BIT(arch.sp));
}

/* Visits steps with the stack pointer that the first way to each brings. */
struct walk {
    struct code *code;
    bool *is_seen;
    int *queue; /* a stack grows from each end: what follows a call waits at the far one */
    int urgent, waiting;
};

static void reach(struct walk *walk, int from, int to)
{
    if (to == NO_STEP || walk->is_seen[to])
        return;
    struct step *step = &walk->code->steps[to];
    step->has_sp = find_sp_after(walk->code, from, &step->sp);
    walk->is_seen[to] = true;
    walk->queue[walk->urgent++] = to;
}

/* A call may never return, and then what follows it belongs to another way. */
static void walk_from(struct walk *walk, int from, int to)
{
    struct code *code = walk->code;
    for (reach(walk, from, to); walk->urgent || walk->waiting;) {
        bool is_put_off = !walk->urgent;
        int at = walk->queue[is_put_off ? code->count - walk->waiting-- : --walk->urgent];
        if (code->steps[at].control == FLOW_CALL && !is_put_off) {
            walk->queue[code->count - ++walk->waiting] = at;
            continue;
        }
        reach(walk, at, next_of(code, at));
        reach(walk, at, target_of(code, at));
    }
}

static void add_edge(struct code *code, struct edges *edges, int from, int to)
{
    if (to == NO_STEP)
        return;
    edges->all[edges->count++] = (struct edge){from, to};
    code->steps[to].source_count++;
}

/* The step that leaves for code to which nothing is seen to lead: a switch's, or else a call. */
static int find_departure(const struct code *code, const bool *is_seen)
{
    int best = NO_STEP;
    for (int i = 0; i < code->instruction_count; i++) {
        const struct step *step = &code->steps[i];
        if (!is_seen[i])
            continue;
        if (is_computed_jump(step) && (!step->has_sp || step->sp))
            return i;
        if (best == NO_STEP && (is_computed_jump(step) || step->control == FLOW_CALL))
            best = i;
    }
    return best == NO_STEP ? code->elsewhere : best;
}

/* Padding stays unseen, and leads nowhere. Returns whether anything else had been. */
static bool adopt_unreached(struct walk *walk, struct edges *edges)
{
    struct code *code = walk->code;
    int departure = find_departure(code, walk->is_seen);
    size_t before = edges->count;
    for (int i = 0; i < code->instruction_count; i++) {
        if (!code->steps[i].is_case && (walk->is_seen[i] || code->steps[i].is_idle))
            continue;
        add_edge(code, edges, code->elsewhere, i);
        walk_from(walk, departure, i);
    }
    return edges->count > before;
}

void code_link(struct code *code, struct arena *arena)
{
    size_t count = (size_t)code->count;
    AUTO_FREE bool *is_seen = alloc_zeroed(count, sizeof *is_seen);
    AUTO_FREE int *queue = alloc_zeroed(count, sizeof *queue);
    AUTO_FREE struct edge *all = alloc_zeroed(4 * count, sizeof *all);
    struct edges edges = {all};
    struct walk walk = {code, is_seen, queue};
    for (size_t i = 0; i < count; i++)
        code->steps[i].source_count = 0;
    add_edge(code, &edges, code->caller, code->entry);
    walk_from(&walk, code->caller, code->entry);
    bool has_unreached = adopt_unreached(&walk, &edges), has_switch = false;
    for (int i = 0; has_unreached && i < code->instruction_count; i++)
        has_switch |= is_computed_jump(&code->steps[i]);

    for (int i = 0; i < code->instruction_count; i++) {
        const struct step *step = &code->steps[i];
        int next = next_of(code, i), target = target_of(code, i);
        if (!is_seen[i])
            continue;
        if (step->control == FLOW_CALL && next != NO_STEP && step->sp != step[1].sp &&
            step->has_sp && step[1].has_sp)
            next = NO_STEP;
        add_edge(code, &edges, i, next);
        add_edge(code, &edges, i, target);
        if (has_unreached && (has_switch ? is_computed_jump(step) : step->control == FLOW_CALL))
            add_edge(code, &edges, i, code->elsewhere);
    }

    int *sources = arena_alloc(arena, edges.count * sizeof *sources);
    for (struct step *step = code->steps; step < code->steps + count; step++) {
        step->sources = sources;
        sources += step->source_count;
        step->source_count = 0;
    }
    for (const struct edge *edge = all; edge < all + edges.count; edge++) {
        struct step *step = &code->steps[edge->to];
        step->sources[step->source_count++] = edge->from;
    }
}

static void allocate_steps(struct code *code, int count, struct arena *arena)
{
    *code = (struct code){arena_alloc(arena, ((size_t)count + 2) * sizeof *code->steps), count,
                          count + 2, .caller = count, .elsewhere = count + 1};
    code->steps[code->caller].written = ~REGISTER_BIT(arch.sp);
}

static int compare_steps(const void *a, const void *b)
{
    const struct step *first = a, *second = b;
    return COMPARE(first->address, second->address);
}

bool code_decode(struct code *code, const struct code_range *ranges, size_t count,
                 struct arena *arena)
{
    AUTO_FREE struct step *steps = NULL;
    size_t step_count = 0, capacity = 0, size = 0;
    for (const struct code_range *range = ranges; range < ranges + count; range++) {
        size += range->bytes.left;
        for (size_t at = 0; at < range->bytes.left;) {
            const uint8_t *bytes = range->bytes.at + at;
            struct flow flow = flow_decode(bytes, range->bytes.left - at, range->address + at);
            if (!flow.size || size > CODE_SIZE_MAX)
                return false;
            steps = alloc_grow(steps, &capacity, step_count + 1, sizeof *steps);
            steps[step_count++] = step_of(&flow, range->address + at, bytes);
            at += flow.size;
        }
    }
    if (!steps)
        return false;
    if (count > 1)
        qsort(steps, step_count, sizeof *steps, compare_steps);
    allocate_steps(code, (int)step_count, arena);
    memcpy(code->steps, steps, step_count * sizeof *steps);
    code->entry = code_step_at(code, ranges->address);
    code->steps[code->caller].has_sp = true;
    if (code->entry != NO_STEP)
        code_link(code, arena);
    return code->entry != NO_STEP;
}

void code_of_run(struct code *code, const struct flow *flows, int count, uint64_t address,
                 const uint64_t *sp, struct arena *arena)
{
    allocate_steps(code, count, arena);
    code->flows = flows;
    for (int i = 0; i < count; address += flows[i++].size)
        code->steps[i] = step_of(&flows[i], address, NULL);
    code->steps[code->caller].has_sp = sp;
    code->steps[code->caller].sp = sp ? *sp : 0;
    code_link(code, arena);
}

int code_only_tail_call(const struct code *code)
{
    int found = NO_STEP;
    for (int i = 0; i < code->instruction_count; i++) {
        const struct step *step = &code->steps[i];
        bool jumps = step->control == FLOW_JUMP || step->control == FLOW_BRANCH;
        if (!jumps || target_of(code, i) != NO_STEP || (step->has_sp && step->sp))
            continue;
        if (found != NO_STEP)
            return NO_STEP;
        found = i;
    }
    return found;
}
