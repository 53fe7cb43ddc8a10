/*
 * Where the pointer that faulted came from: the places in memory that the code has just read to get
 * it. Each is worked out from the instructions, and held against what that place still contains.
 */
#pragma once

#include "backtracer/inspect/inspection.h"
#include "backtracer/symbols/dataflow/sum.h"

/* The operand at which the CPU gave up. */
struct bad_operand {
    uint64_t instruction;       /* an address inside it; 0 if there is none */
    size_t frame;               /* the machine frame that ran it */
    struct registers registers; /* before it */
    uint64_t value;
    bool is_target; /* of a call or a jump */
    size_t move;    /* or else which of the instruction's has the address */
};

enum {
    PROVENANCE_MAX = 16
};

/* No call has returned since any of them was read, so this thread has freed nothing since. */
struct provenance {
    uint64_t read_at[PROVENANCE_MAX]; /* the earliest first */
    size_t count;
    uint64_t addends[SUM_TERMS_MAX]; /* of the address, any of which may be its base; or 0 */
    bool has_all_addends;
    uint64_t call; /* the return address of one that passed the pointer on, or 0 */
};

struct provenance provenance_of(struct inspection *inspection, const struct bad_operand *operand);
