/* Runs, on paper, a method that only loads from its object or names a constant. */
#include "backtracer/arch/arch.h"
#include "backtracer/arch/x86_64/decode.h"

enum {
    STEPS_MAX = 12,
    SPILL_SLOT = -8, /* from rbp: unoptimised code keeps the object there */
    STORE = 0x89,
    LOAD = 0x8b,
    LOAD_ADDRESS = 0x8d,
    SET_EAX = 0xb8,
    RET = 0xc3,
    END_BRANCH = MAP_0F + 0x1e,
};

static bool run_instruction(struct page_cache *memory, const struct instruction *code,
                            struct registers *state)
{
    uint64_t *rax = &state->values[RAX];
    uint64_t address;
    if (code->opcode == SET_EAX && !code->prefixes) {
        *rax = (uint32_t)code->immediate;
        return true;
    }
    if (!(code->prefixes & PREFIX_OPERAND_64) || !decode_operand_address(code, state, &address)) {
        struct effect effect = code_reader.effect_at(memory, state->values[RIP]);
        bool keeps_frame = effect.kind == EFFECT_PUSH || effect.kind == EFFECT_POP ||
                           (effect.kind == EFFECT_MOVE && effect.base == RSP);
        return code->opcode == END_BRANCH || (keeps_frame && effect.reg == RBP);
    }
    bool is_spill = address == (uint64_t)SPILL_SLOT;
    if (code->opcode == STORE)
        return is_spill && code->reg == RDI;
    if (code->reg != RAX || (code->opcode != LOAD && code->opcode != LOAD_ADDRESS))
        return false;
    if (code->opcode == LOAD && !is_spill)
        return page_cache_read_word(memory, address, rax);
    *rax = code->opcode == LOAD ? state->values[RDI] : address;
    return true;
}

bool getter_evaluate(struct page_cache *memory, uint64_t function, uint64_t object,
                     uint64_t *result)
{
    /* Every other register is zero, so what is loaded through one is unreadable. */
    struct registers state = {.values = {[RIP] = function, [RDI] = object}};
    for (int step = 0; step < STEPS_MAX; step++) {
        struct instruction code = decode_at(memory, state.values[RIP]);
        if (!run_instruction(memory, &code, &state)) {
            *result = state.values[RAX];
            return code.opcode == RET && *result;
        }
        state.values[RIP] += code.size;
    }
    return false;
}
