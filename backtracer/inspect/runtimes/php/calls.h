/*
 * The chain of calls that the Zend engine is in, as debug_backtrace() would find it. It says
 * nothing of machine frames: evaluators.h pairs the two.
 */
#pragma once

#include "backtracer/base/address_table.h"
#include "backtracer/inspect/runtimes/php/layouts.h"
#include "backtracer/inspect/scripts/reading.h"

/* Addresses in the target, and what has been read from it. */
struct php_engine {
    struct page_cache *memory;
    struct arena *arena; /* for names */
    const struct php_layout *layout;
    uint64_t globals, generator_class, pass_function;
    struct address_table functions, strings;
};

struct php_function {
    const char *name; /* NULL for the code of a file */
    const char *file; /* NULL for an internal function */
    uint64_t ops;
    uint32_t op_count;
    bool is_hidden; /* a stand-in of the engine's, which no script has called */
};

struct php_call {
    uint64_t address; /* of its zend_execute_data */
    const struct php_function *function;
    struct script_frame frame;
    /* If an evaluator was started for this call: the frame or generator that its starter holds. */
    uint64_t entry;
    bool is_on_other_stack; /* it has started or resumed the running fiber, or is further out */
};

/* Innermost first. */
struct php_calls {
    struct php_call *all;
    size_t count, capacity;
    const char *why_cut; /* NULL if the chain was followed to its end */
};

void php_engine_deinit(struct php_engine *engine);
void php_calls_deinit(struct php_calls *calls);

/* The innermost call gets no line, since the engine saves its place only when it needs to. */
void php_calls_read(struct php_calls *calls, struct php_engine *engine, struct deadline deadline);

/* 0 unless `op` is the address of one of the function's instructions. */
uint32_t php_line_at(const struct php_engine *engine, const struct php_function *function,
                     uint64_t op);
