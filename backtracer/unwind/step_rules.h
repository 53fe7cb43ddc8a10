/*
 * The unwind rules of one instruction, in their usual form: each of the caller's registers is one
 * of the frame's plus a constant, or is saved at such an address. These are several times quicker
 * to apply than a step of libunwind's.
 *
 * libunwind does not give its rules out. So they are read from a *trial*: a step from a frame whose
 * registers and stack hold marks, which say where each value came from.
 */
#pragma once

#include "backtracer/arch/registers.h"
#include "backtracer/base/page_cache.h"

struct step_rules {
    uint64_t defined, saved; /* a bit for each of the caller's registers */
    uint8_t bases[REGISTER_COUNT];
    int32_t offsets[REGISTER_COUNT];
};

void step_rules_mark_registers(struct registers *frame);

/* The word of the trial's stack at `address`. False if that is not in it. */
bool step_rules_mark_word(uint64_t address, uint64_t *word);

/* False unless the trial's result is of the usual form. */
bool step_rules_learn(struct step_rules *rules, const struct registers *caller);

/* False at anything unusual, such as the end of a stack. */
bool step_rules_apply(const struct step_rules *rules, struct page_cache *memory,
                      const struct registers *frame, struct registers *caller);

/* Records one of the caller's registers as known, or as only assumed. */
void step_rules_set(const struct registers *frame, struct registers *caller, int number,
                    uint64_t value, bool was_saved);
