/*
 * What one instruction does to the flow of control, the stack pointer and the frame pointer. That
 * is all it takes to measure a frame from its code. A CPU that can tell sets `arch.code`.
 */
#pragma once

#include "backtracer/base/page_cache.h"

enum effect_kind {
    EFFECT_UNKNOWN, /* unreadable, or not understood */
    EFFECT_NONE,
    EFFECT_TRAP,
    EFFECT_RETURN,
    EFFECT_CALL,   /* to `operand`, which is 0 if it is computed */
    EFFECT_JUMP,   /* likewise */
    EFFECT_BRANCH, /* to `operand`, or on */
    EFFECT_ADD_TO_SP,
    EFFECT_LOSE_SP,    /* it is aligned, or moved by a computed amount */
    EFFECT_SP_FROM_FP, /* plus `operand` */
    EFFECT_FP_FROM_SP,
    EFFECT_PUSH_FP,
    EFFECT_POP_FP,
    EFFECT_STORE_FP, /* at the stack pointer plus `operand` */
    EFFECT_LOAD_FP,  /* likewise */
    EFFECT_LEAVE,    /* EFFECT_SP_FROM_FP, then EFFECT_POP_FP */
};

struct effect {
    enum effect_kind kind;
    uint64_t operand;
    size_t size; /* of the instruction */
};

struct code_reader {
    struct effect (*effect_at)(struct page_cache *memory, uint64_t pc);

    /* Where the call before `return_address` went, or 0 if the code does not say. */
    uint64_t (*callee)(struct page_cache *memory, uint64_t return_address);

    /* Whether it follows the call with which musl's clone starts a thread. */
    bool (*starts_thread)(struct page_cache *memory, uint64_t return_address);
};

extern const struct code_reader code_reader;
