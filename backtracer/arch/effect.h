/*
 * What one instruction does to the flow of control, and to registers that may hold addresses on
 * the stack. That is all it takes to measure a frame from its code. A CPU that can tell sets
 * `arch.code`.
 *
 * Only the ways in which code moves and saves such an address are told. Any other write to a
 * register has no effect here: what it leaves there never becomes the stack pointer.
 */
#pragma once

#include "backtracer/arch/registers.h"
#include "backtracer/base/page_cache.h"

enum {
    EFFECT_REGISTERS = 16, /* it names only those below this DWARF number */
    EFFECT_NO_REGISTER = -1
};

enum effect_kind {
    EFFECT_UNKNOWN, /* unreadable, or not understood */
    EFFECT_NONE,
    EFFECT_TRAP,
    EFFECT_RETURN,
    EFFECT_CALL,       /* to `operand`, which is 0 if it is computed */
    EFFECT_JUMP,       /* likewise */
    EFFECT_BRANCH,     /* to `operand`, or on */
    EFFECT_MOVE,       /* `reg` becomes `base` plus `operand`, or is lost if there is no base */
    EFFECT_CONSTANT,   /* `reg` becomes `operand` */
    EFFECT_SUBTRACT,   /* `base` is taken from `reg` */
    EFFECT_ALIGN,      /* `reg` keeps the bits of `operand` */
    EFFECT_COMPARE_SP, /* with `reg` */
    EFFECT_PUSH,       /* `reg`, if it is a register that is pushed */
    EFFECT_POP,        /* likewise */
    EFFECT_STORE,      /* `reg`, at `base` plus `operand` */
    EFFECT_LOAD,       /* likewise */
    EFFECT_ENTER,      /* pushes the frame pointer, sets it, and takes `operand` bytes */
    EFFECT_LEAVE,      /* undoes that */
};

struct effect {
    enum effect_kind kind;
    uint64_t operand;
    int reg, base;
    size_t size; /* of the instruction */
};

struct code_reader {
    struct effect (*effect_at)(struct page_cache *memory, uint64_t pc);

    /* Where the call before `return_address` went, or 0 if the code does not say. */
    uint64_t (*callee)(struct page_cache *memory, uint64_t return_address);

    /* Whether the frame is in the code with which a child of clone() begins, on its new stack. */
    bool (*starts_thread)(struct page_cache *memory, const struct registers *frame);
};

extern const struct code_reader code_reader;
