#include "backtracer/inspect/cause/provenance.h"

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"
#include "backtracer/inspect/cause/loaded_code.h"
#include "backtracer/symbols/dataflow/observation.h"

enum {
    WORD = sizeof(uint64_t),
    DEPTH_MAX = 6,
    EFFORT_MAX = 64,
};

struct search {
    struct inspection *inspection;
    const struct bad_operand *operand;
    struct provenance found;
    int effort;
};

/* One function's code, as it stood before one of its instructions. */
struct activation {
    struct observation seen;
    uint64_t bias;
    bool is_innermost;
};

/* Whether some way from just after the step `from` leads through a call to the present one. */
static bool may_have_called(const struct observation *seen, int from)
{
    const struct code *code = seen->trace->code;
    AUTO_FREE bool *was_met = alloc_zeroed((size_t)code->count, sizeof *was_met);
    AUTO_FREE int *pending = alloc_zeroed((size_t)code->count + 1, sizeof *pending);
    size_t count = from != seen->step;
    for (pending[0] = seen->step; count;) {
        const struct step *step = &code->steps[pending[--count]];
        for (int i = 0; i < step->source_count; i++) {
            int source = step->sources[i];
            if (source == from || was_met[source])
                continue;
            if (source < code->instruction_count && code->steps[source].control == FLOW_CALL)
                return true;
            was_met[source] = true;
            pending[count++] = source;
        }
    }
    return false;
}

/* What a pointer is known to have been, if anything. */
struct expectation {
    bool is_known;
    uint64_t value;
};

static void follow(struct search *search, const struct activation *in, struct sum sum,
                   struct expectation expected, int depth);

static void follow_load(struct search *search, const struct activation *in, struct atom *load,
                        struct expectation expected, int depth)
{
    struct sum spilled = trace_slot(in->seen.trace, load->step, &load->address, WORD);
    if (!spilled.is_unknown) {
        follow(search, in, spilled, expected, depth + 1);
        return;
    }
    struct page_cache *memory = search->inspection->process->memory;
    uint64_t place, held;
    if (!expected.is_known || may_have_called(&in->seen, load->step) ||
        !observation_reread(&in->seen, memory, in->bias, load->address, &place) ||
        !page_cache_read_word(memory, place, &held) || held != expected.value)
        return;
    follow(search, in, load->address, (struct expectation){true, place}, depth + 1);
    if (search->found.count < PROVENANCE_MAX)
        search->found.read_at[search->found.count++] = place;
}

/* Calls `use` with the function that holds the instruction. */
static void visit(struct search *search, uint64_t instruction, const struct registers *registers,
                  void (*use)(struct search *search, struct activation *in, void *argument),
                  void *argument)
{
    struct process *process = search->inspection->process;
    const struct image *image = process_image_at(process, instruction);
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct code code;
    if (!image || !loaded_code_decode(process, instruction, CODE_SIZE_MAX, &code, &arena))
        return;
    CLEANUP(trace_deinit) struct trace trace = {&code, &arena};
    struct activation in = {
        {&trace, code_step_at(&code, instruction - image->bias), registers, SUM_UNKNOWN},
        image->bias};
    if (in.seen.step != NO_STEP)
        use(search, &in, argument);
}

struct passed_argument {
    int reg;
    struct expectation expected;
    int depth;
};

static void follow_argument(struct search *search, struct activation *in, void *argument)
{
    const struct passed_argument *passed = argument;
    follow(search, in, trace_register(in->seen.trace, in->seen.step, 0, passed->reg),
           passed->expected, passed->depth);
}

static void follow_into_caller(struct search *search, struct passed_argument passed)
{
    const struct machine_stack *stack = &search->inspection->snapshot->selected[0].stack;
    size_t number = search->operand->frame + 1;
    const struct machine_frame *caller =
        number < stack->count ? machine_stack_at(stack, number) : NULL;
    if (!caller || caller->kind != SITE_RETURN || caller->is_signal_return || caller->may_be_stale)
        return;
    struct registers registers = machine_stack_registers(stack, number);
    registers.known &= arch.preserved | REGISTER_BIT(arch.sp);
    search->found.call = caller->pc;
    visit(search, caller->pc - 1, &registers, follow_argument, &passed);
}

static void follow(struct search *search, const struct activation *in, struct sum sum,
                   struct expectation expected, int depth)
{
    struct trace *trace = in->seen.trace;
    for (size_t i = 0; !sum.is_unknown && i < sum.count && depth < DEPTH_MAX; i++) {
        struct atom *atom = sum.terms[i].atom;
        if (sum.terms[i].factor != 1 || sum.terms[i].width != WORD || ++search->effort > EFFORT_MAX)
            continue;
        struct sum term = sum_of_atom(atom);
        struct expectation its = {0};
        its.is_known = observation_solve(&in->seen, &term, &its.value);
        if (!its.is_known && sum.count == 1)
            its = (struct expectation){expected.is_known, expected.value - (uint64_t)sum.offset};
        if (atom->kind == ATOM_LOAD && atom->size == WORD)
            follow_load(search, in, atom, its, depth);
        for (int j = 0; in->is_innermost && j < FLOW_ARGUMENTS; j++) {
            struct sum given = trace_entry_value(trace, flow_arguments[j]);
            if (sum_equals(&term, &given) && !may_have_called(&in->seen, trace->code->caller))
                follow_into_caller(search,
                                   (struct passed_argument){flow_arguments[j], its, depth + 1});
        }
    }
}

/* The last that is unknown follows from the others. */
static void find_addends(struct provenance *found, const struct observation *seen)
{
    const struct sum *address = &seen->address;
    uint64_t rest = seen->address_value - (uint64_t)address->offset;
    size_t unknown_count = 0, unknown = 0;
    for (size_t i = 0; !address->is_unknown && i < address->count; i++) {
        struct sum term = sum_of_atom(address->terms[i].atom);
        uint64_t value;
        if (observation_solve(seen, &term, &value)) {
            found->addends[i] = address->terms[i].factor == 1 ? value : 0;
            rest -= value * (uint64_t)address->terms[i].factor;
        } else {
            unknown_count++;
            unknown = i;
        }
    }
    found->has_all_addends = !address->is_unknown && unknown_count <= 1;
    if (unknown_count == 1 && address->terms[unknown].factor == 1)
        found->addends[unknown] = rest;
}

static void follow_operand(struct search *search, struct activation *in, void *unused)
{
    (void)unused;
    const struct bad_operand *operand = search->operand;
    struct trace *trace = in->seen.trace;
    struct flow flow = code_flow(trace->code, in->seen.step);
    struct expectation expected = {true, operand->value};
    in->is_innermost = true;
    if (operand->is_target) {
        if (flow.target_register != FLOW_NO_REGISTER)
            follow(search, in,
                   trace_register(trace, in->seen.step, FLOW_MOVES_MAX, flow.target_register),
                   expected, 0);
        return;
    }
    in->seen.address = trace_address(trace, in->seen.step, operand->move);
    in->seen.address_value = operand->value;
    find_addends(&search->found, &in->seen);
    follow(search, in, in->seen.address, expected, 0);
}

struct provenance provenance_of(struct inspection *inspection, const struct bad_operand *operand)
{
    struct search search = {inspection, operand};
    if (operand->instruction)
        visit(&search, operand->instruction, &operand->registers, follow_operand, NULL);
    return search.found;
}
