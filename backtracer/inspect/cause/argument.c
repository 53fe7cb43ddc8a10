#include "backtracer/inspect/cause/argument.h"

#include "backtracer/inspect/cause/loaded_code.h"
#include "backtracer/symbols/dataflow/observation.h"

/* The argument that is a part of the sum, or -1. */
static int argument_in(struct trace *trace, struct sum sum)
{
    for (int i = 0; i < FLOW_ARGUMENTS && !sum.is_unknown; i++) {
        struct sum rest = sum_add(sum, -1, trace_entry_value(trace, flow_arguments[i]));
        if (!rest.is_unknown && rest.count < sum.count)
            return i;
    }
    return -1;
}

static bool is_loaded_pointer(struct trace *trace, struct sum sum)
{
    if (sum.count != 1 || sum.terms->atom->kind != ATOM_LOAD)
        return false;
    const struct atom *load = sum.terms->atom;
    return trace_slot(trace, load->step, &load->address, load->size).is_unknown;
}

static bool trace_access(struct trace *trace, int step, const struct question *access,
                         struct question *question)
{
    struct observation seen = {trace, step, &access->registers,
                               trace_address(trace, step, access->move), access->value};
    question->argument = argument_in(trace, seen.address);
    if (question->argument < 0)
        return !is_loaded_pointer(trace, seen.address);
    struct sum argument = trace_entry_value(trace, flow_arguments[question->argument]);
    uint64_t value;
    if (observation_solve(&seen, &argument, &value)) {
        question->has_value = true;
        question->value = value;
    }
    return true;
}

/* Which of its own arguments a function has handed on as it was. */
static bool trace_call(struct trace *trace, int step, struct question *question)
{
    /* A string function may round its address down, which is not followed. It takes that first. */
    struct sum given = trace_register(trace, step, 0, flow_arguments[MAX(question->argument, 0)]);
    question->argument = argument_in(trace, given);
    if (question->argument < 0)
        return false;
    struct sum own = trace_entry_value(trace, flow_arguments[question->argument]);
    return sum_equals(&given, &own);
}

bool argument_trace(struct process *process, const struct frame *frames, size_t count,
                    const struct question *access, struct question *question)
{
    uint64_t callee = 0;
    bool is_certain = true;
    for (size_t i = 0; i < count; i++) {
        const struct site *site = frames[i].site;
        CLEANUP(arena_deinit) struct arena arena = {0};
        struct code code;
        CLEANUP(trace_deinit) struct trace trace = {&code, &arena};
        int step = loaded_code_decode(process, site->address - !!i, CODE_SIZE_MAX, &code, &arena)
                       ? code_step_at(&code, site->offset - !!i)
                       : NO_STEP;
        if (step == NO_STEP && i)
            return false;
        if (step == NO_STEP)
            continue;
        uint64_t bias = site->address - site->offset;
        /* A function in between may have left by a jump, with other arguments. */
        is_certain &= !i || (question->argument >= 0 && code.steps[step].target + bias == callee);
        if (!(i ? trace_call(&trace, step, question)
                : trace_access(&trace, step, access, question)))
            return false;
        callee = code.steps[code.entry].address + bias;
    }
    question->callee_depth = is_certain ? (int)count - 1 : -1;
    return true;
}
