#include "backtracer/symbols/dataflow/used_bits.h"

enum {
    LOOK_AHEAD_MAX = 16,
    WORD_BITS = 32,
};

/* A register that has been loaded, on its way through shifts and masks. */
struct word {
    int reg;
    uint32_t kept; /* as they are numbered in memory */
    unsigned shift;
    bool is_final; /* something else has been done to it */
};

static bool copies(const struct flow *flow, int reg)
{
    for (const struct flow_move *move = flow->moves; move < flow->moves + flow->move_count;
         move++) {
        if (move->kind == FLOW_STORE ? move->reg == reg
                                     : move->sum.base == reg || move->sum.index == reg)
            return true;
    }
    return false;
}

static void follow(struct word *word, const struct flow *flow, uint64_t written)
{
    if (word->is_final)
        return;
    if (flow->mask.kept && flow->mask.reg == word->reg &&
        word->shift + flow->mask.shift < WORD_BITS) {
        word->shift += flow->mask.shift;
        word->kept &= flow->mask.kept << word->shift;
    } else {
        word->is_final = written & REGISTER_BIT(word->reg) || copies(flow, word->reg);
    }
}

uint32_t used_bits_find(struct trace *trace, int step, size_t move)
{
    const struct code *code = trace->code;
    struct flow flow = code_flow(code, step);
    struct flow_move load = flow.moves[move];
    if (load.kind != FLOW_LOAD || load.reg == FLOW_NO_REGISTER || load.reg == FLOW_TEMPORARY ||
        load.size > sizeof flow.bits)
        return flow.bits;
    struct sum address = trace_address(trace, step, move);
    struct word word = {load.reg, UINT32_MAX};
    int end = MIN(step + LOOK_AHEAD_MAX, code->instruction_count);
    while (++step < end && code->steps[step].control == FLOW_NEXT) {
        flow = code_flow(code, step);
        for (size_t i = 0; i < flow.move_count; i++) {
            struct sum other = trace_address(trace, step, i);
            if (flow.moves[i].kind == FLOW_SET || !sum_equals(&other, &address))
                continue;
            /* A word that is put back has kept all but the field that was assigned. */
            bool is_put_back = flow.moves[i].kind == FLOW_STORE && flow.moves[i].reg == word.reg;
            return is_put_back && !word.shift ? ~word.kept : 0;
        }
        follow(&word, &flow, code->steps[step].written);
    }
    return word.kept;
}
