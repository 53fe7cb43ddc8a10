/* Runs, on paper, a method that only loads from its object or names a constant. */
#include "backtracer/arch/aarch64/decode.h"
#include "backtracer/arch/arch.h"

/* As far as a getter uses them. Those that it has not set are zero, and so point at nothing. */
struct getter_state {
    uint64_t x[SP + 1];
    uint64_t spilled; /* unoptimised code keeps the object on its stack */
};

static bool run_getter_instruction(struct page_cache *memory, struct getter_state *state,
                                   uint64_t pc, uint32_t code)
{
    uint64_t *operand = &state->x[field(code, 0, 5)];
    uint64_t base = field(code, 5, 5);
    uint64_t immediate = field(code, 10, 12);
    if (is(ADR_OR_ADRP, code)) {
        *operand = relative_address(code, pc);
    } else if (is(ADD_IMMEDIATE, code)) {
        *operand = state->x[base] + (immediate << 12 * field(code, 22, 1));
    } else if (is(STR_IMMEDIATE, code) && base == SP) {
        state->spilled = *operand;
    } else if (is(LDR_IMMEDIATE, code) && base == SP) {
        *operand = state->spilled;
    } else if (is(LDR_IMMEDIATE, code)) {
        return page_cache_read_word(memory, state->x[base] + immediate * sizeof *operand, operand);
    } else {
        return is(HINT, code) || is(SUB_FROM_SP, code);
    }
    return true;
}

bool getter_evaluate(struct page_cache *memory, uint64_t function, uint64_t object,
                     uint64_t *result)
{
    enum {
        SIZE_LIMIT = 12 * INSTRUCTION_SIZE
    };
    struct getter_state state = {.x[X0] = object};
    for (uint64_t pc = function; pc - function < SIZE_LIMIT; pc += INSTRUCTION_SIZE) {
        uint32_t code = fetch(memory, pc);
        if (!run_getter_instruction(memory, &state, pc, code)) {
            *result = state.x[X0];
            return is(RET, code) && *result;
        }
    }
    return false;
}
