/*
 * Runs DWARF's location expressions against one machine frame. An expression is untrusted: it has
 * a bounded stack, and all that one value takes shares a budget of steps.
 */
#pragma once

#include "backtracer/arch/vectors.h"
#include "backtracer/symbols/variables/location.h"
#include "backtracer/symbols/variables/operand.h"
#include "backtracer/target/memory/memory_map.h"

enum outcome {
    OUTCOME_FOUND,
    OUTCOME_GONE,       /* the optimiser has not kept it */
    OUTCOME_UNREADABLE, /* it may be there, but the DWARF, memory or registers do not tell */
};

/* What a caller may have passed to a function: a register, or a parameter that was removed. */
struct passed {
    uint64_t register_number;
    const struct dwarf_entry *parameter; /* if set, in place of the register */
    bool is_outgoing;                    /* by the frame itself, to the call that it is in */
};

struct evaluation;

/* What is not known is zero. */
struct evaluation_frame {
    struct registers registers;
    const struct vector_registers *vectors;
    bool is_in_call; /* so the registers that a callee may change are gone */
    uint64_t cfa;
    uint64_t thread_block;      /* of the image's thread-local variables */
    struct span thread_segment; /* their initial values, as the file numbers them */

    uint64_t bias;
    uint64_t pc; /* in its instruction, as the file numbers it */
    struct source_unit *unit;
    struct scope *scope; /* the innermost */
    bool is_in_prologue;

    /* What the function was entered with, or has passed on. */
    bool (*find_passed)(struct evaluation evaluation, struct passed passed, struct operand *value);
    /* The half of a vector register that its callees have preserved. */
    bool (*find_saved)(struct evaluation evaluation, uint64_t number, uint64_t *value);
};

struct evaluation {
    struct evaluation_frame *frame;
    struct page_cache *memory;
    size_t *steps_left;
    int depth; /* of expressions that wait for this one */
};

enum {
    EVALUATION_STEPS = 1 << 14
};

/* Where a value is, or one piece of it. */
struct place {
    enum {
        PLACE_MEMORY,  /* at `number` */
        PLACE_NUMBER,  /* a register's contents, or a result */
        PLACE_BYTES,   /* a constant */
        PLACE_POINTER, /* to the entry at `referent` in .debug_info, plus `number` */
    } kind;
    struct operand number;
    struct reader bytes;
    uint64_t referent;
    uint64_t bit_size, bit_offset; /* of a piece; a size of 0 means the whole value */
};

/* Takes one piece from `expression`, or all of it. The size is set whatever the outcome. */
enum outcome evaluate_place(struct evaluation evaluation, struct reader *expression,
                            struct place *place);

/* For an attribute that computes a number, such as a frame base, a bound or an argument. */
enum outcome evaluate_attribute(struct evaluation evaluation, struct dwarf_entry *entry,
                                unsigned attribute, struct operand *number);

/* Which register an expression names, if that is all that it does. */
bool evaluate_register_name(struct source_unit *unit, struct reader expression, uint64_t *number);
