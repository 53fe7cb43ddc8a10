#include "backtracer/symbols/dataflow/switches.h"

#include "backtracer/symbols/dataflow/trace.h"

enum {
    CASES_MAX = 1024,
    JUMPS_MAX = 32,
};

/* Its length is not known. To read on into the next table only adds ways that are never taken. */
static bool mark_cases(struct code *code, const struct sum *target, constant_reader *read,
                       const void *source)
{
    const struct atom *load = target->count == 1 ? target->terms->atom : NULL;
    if (!load || load->kind != ATOM_LOAD || !load->address.count || !load->size ||
        load->size > sizeof(uint64_t))
        return false;
    bool is_signed = target->terms->width < sizeof(uint64_t) || load->size >= sizeof(uint32_t);
    bool has_marked = false;
    for (uint64_t i = 0; i < CASES_MAX; i++) {
        uint64_t entry = 0;
        if (!read(source, (uint64_t)load->address.offset + i * load->size, &entry, load->size))
            break;
        struct sum address = sum_add(sum_constant((uint64_t)target->offset), target->terms->factor,
                                     sum_narrow(sum_constant(entry), load->size, is_signed));
        int step = code_step_at(code, (uint64_t)address.offset);
        if (step == NO_STEP || code->steps[step].address != (uint64_t)address.offset)
            break;
        code->steps[step].is_case = has_marked = true;
    }
    return has_marked;
}

void switches_link(struct code *code, constant_reader *read, const void *source,
                   struct arena *arena)
{
    CLEANUP(arena_deinit) struct arena scratch = {0};
    CLEANUP(trace_deinit) struct trace trace = {code, &scratch};
    bool has_marked = false;
    for (int i = 0, jumps = 0; i < code->instruction_count && jumps < JUMPS_MAX; i++) {
        if (code->steps[i].control != FLOW_JUMP || code->steps[i].target)
            continue;
        struct sum target =
            trace_register(&trace, i, FLOW_MOVES_MAX, code_flow(code, i).target_register);
        has_marked |= mark_cases(code, &target, read, source);
        jumps++;
    }
    if (has_marked)
        code_link(code, arena);
}
