#include "backtracer/unwind/step_rules.h"

#include "backtracer/arch/arch.h"

/* No mark is an address. It has its register twice, in case a signature is stripped from it. */
#define SAVED_BIT (UINT64_C(1) << 62)
enum {
    MARK_SHIFT = 40,
    FIRST_MARK = 0x80,
};

static uint64_t mark_of(uint64_t number)
{
    return (FIRST_MARK + number) * 0x101 << MARK_SHIFT;
}

static bool read_mark(uint64_t value, uint8_t *base, int32_t *offset)
{
    *base = (uint8_t)(((value + INT32_MAX) >> MARK_SHIFT) - FIRST_MARK);
    *offset = (int32_t)(value - mark_of(*base));
    return *base < REGISTER_COUNT && mark_of(*base) + (uint64_t)*offset == value;
}

void step_rules_mark_registers(struct registers *frame)
{
    *frame = (struct registers){0};
    for (int number = 0; number < REGISTER_COUNT; number++)
        registers_set(frame, number, mark_of((uint64_t)number));
}

bool step_rules_mark_word(uint64_t address, uint64_t *word)
{
    *word = address | SAVED_BIT;
    return read_mark(address, &(uint8_t){0}, &(int32_t){0});
}

bool step_rules_learn(struct step_rules *rules, const struct registers *caller)
{
    *rules = (struct step_rules){caller->known | caller->assumed};
    for (uint64_t left = rules->defined; left; left &= left - 1) {
        int number = __builtin_ctzll(left);
        uint64_t value = caller->values[number];
        rules->saved |= value & SAVED_BIT ? REGISTER_BIT(number) : 0;
        if (!read_mark(value & ~SAVED_BIT, &rules->bases[number], &rules->offsets[number]))
            return false;
    }
    return true;
}

void step_rules_set(const struct registers *frame, struct registers *caller, int number,
                    uint64_t value, bool was_saved)
{
    uint64_t doubtful = arch.scratch | (was_saved ? 0 : frame->assumed & ~frame->known);
    if (doubtful & REGISTER_BIT(number))
        registers_assume(caller, number, value);
    else
        registers_set(caller, number, value);
}

bool step_rules_apply(const struct step_rules *rules, struct page_cache *memory,
                      const struct registers *frame, struct registers *caller)
{
    struct registers found = *caller;
    found.known = found.assumed = 0;
    for (uint64_t left = rules->defined; left; left &= left - 1) {
        int number = __builtin_ctzll(left);
        bool was_saved = rules->saved & REGISTER_BIT(number);
        uint64_t value = frame->values[rules->bases[number]] + (uint64_t)rules->offsets[number];
        if (registers_can_unwind_by(frame, rules->bases[number]) &&
            (!was_saved || page_cache_read_word(memory, value, &value)))
            step_rules_set(frame, &found, number, value, was_saved);
    }
    if (!registers_has(frame, (uint64_t)arch.sp) || !registers_has(&found, (uint64_t)arch.sp) ||
        !registers_has(&found, (uint64_t)arch.pc) || !found.values[arch.pc] ||
        found.values[arch.sp] <= frame->values[arch.sp])
        return false;
    *caller = found;
    return true;
}
