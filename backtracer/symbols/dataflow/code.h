/*
 * One function's instructions, and the ways in which control can reach each.
 *
 * Where a computed jump or an exception goes is not known, so there are more ways here than in
 * truth. That only makes a value look less certain than it is.
 */
#pragma once

#include "backtracer/arch/flow.h"
#include "backtracer/base/arena.h"
#include "backtracer/symbols/bytes/reader.h"

enum {
    CODE_SIZE_MAX = 128 << 10,
    NO_STEP = -1,
};

struct code_range {
    uint64_t address;
    struct reader bytes;
};

struct step {
    uint64_t address, target;
    const uint8_t *bytes;
    uint64_t written; /* REGISTER_BITs, with those that a callee may change */
    uint64_t sp;      /* before it, less the stack pointer at the function's entry */
    int *sources;     /* the steps that can come just before it */
    int source_count;
    uint8_t size;
    enum flow_control control : 8;
    bool has_sp, stores, is_idle;
    bool is_case; /* a computed jump is known to lead here */
};

/* The instructions come by address, and two steps that are none follow them. */
struct code {
    struct step *steps;
    int instruction_count, count;
    int entry;
    int caller;    /* it comes before the entry, and writes everything */
    int elsewhere; /* it comes after each computed jump, and before what that may reach */
    const struct flow *flows; /* NULL if they are decoded from the steps' bytes */
};

/* The first range begins with the entry. False if there is too much, or not all of it decodes. */
bool code_decode(struct code *code, const struct code_range *ranges, size_t count,
                 struct arena *arena);

/* Of instructions that run one after another. `sp` is as in a step, or NULL if it is not known. */
void code_of_run(struct code *code, const struct flow *flows, int count, uint64_t address,
                 const uint64_t *sp, struct arena *arena);

/* Finds the ways again, after cases have been marked. */
void code_link(struct code *code, struct arena *arena);

struct flow code_flow(const struct code *code, int step);

/* The instruction that holds the address, or NO_STEP. */
int code_step_at(const struct code *code, uint64_t address);

/* The one jump by which the function can leave for another, or NO_STEP. */
int code_only_tail_call(const struct code *code);
