/*
 * What the registers and the stack slots of a function hold, as sums. It is worked out backwards
 * from what is asked, and from the code alone. The effort is bounded: past that, values are
 * unknown.
 */
#pragma once

#include "backtracer/base/address_table.h"
#include "backtracer/symbols/dataflow/origins.h"
#include "backtracer/symbols/dataflow/sum.h"

struct atom {
    enum atom_kind {
        ATOM_OPAQUE, /* what `step` left in `home` */
        ATOM_JOIN,   /* what `home` holds before `step`, by whichever way */
        ATOM_LOAD,   /* the `size` bytes that `step` read at `address` */
        ATOM_RESULT, /* of the call at `step` */
        ATOM_FRAME,  /* the stack pointer at the function's entry */
        ATOM_TURNS,  /* of a loop */
    } kind;
    int step;
    struct home *home;
    struct sum address;
    unsigned size;
    struct atom *next_load;
};

/* Set the first two members, and zero the rest. */
struct trace {
    const struct code *code;
    struct arena *arena;
    bool begins_midway; /* the code's entry is not the function's */

    struct home *registers[FLOW_REGISTERS], *slots;
    struct slot_store *stores;
    struct address_table known;
    struct atom frame, *loads;
    size_t effort;
    int depth;
};

void trace_deinit(struct trace *trace);

/* Before the step, or after the first `move_count` of its moves. */
struct sum trace_register(struct trace *trace, int step, size_t move_count, int reg);

/* That of a load or a store. */
struct sum trace_address(struct trace *trace, int step, size_t move);

/* What a register held when the function was entered. */
struct sum trace_entry_value(struct trace *trace, int reg);

/* What was last stored there before the step. Unknown unless that is in the function's frame. */
struct sum trace_slot(struct trace *trace, int step, const struct sum *address, unsigned size);

/* A load from there that has been met so far. Unknown unless there is just one. */
struct sum trace_find_load(const struct trace *trace, const struct sum *address);

/* Whether a store to its address lies between a load and the step. The frame does not count. */
bool trace_is_overwritten(struct trace *trace, const struct atom *load, int step);

/*
 * Looks through an atom: a reload becomes what was spilled, and a pointer that a loop advances
 * becomes its start plus turns. False if there was no such atom.
 */
bool trace_expand(struct trace *trace, struct sum *sum);
