/*
 * The arguments and locals of a stack's frames. Few frames have any, so they are kept beside the
 * frames, and stay in place while those are expanded.
 */
#pragma once

#include "backtracer/base/arena.h"
#include "backtracer/report/stack.h"

struct variable {
    const char *name;
    const char *type;
    const char *value; /* NULL if it is optimised out or unreadable */
    bool is_argument;
    bool is_unreadable;
};

/* Those of one logical frame: its arguments first, as a rule. */
struct variable_list {
    const struct site *site; /* as the frame had it when they were read */
    uint32_t index;          /* as in struct frame */
    uint16_t depth;          /* likewise */
    struct variable *all;
    size_t count;
};

/* Lists must be added by ascending index, and within one by descending depth. */
void variables_add_list(struct stack *stack, struct arena *arena, struct variable_list list);

/* NULL if none were read, or if the frame has since turned out to be another function's. */
const struct variable_list *variables_of(const struct stack *stack, const struct frame *frame);

/* `wanted` is the value of the option. */
bool variable_is_shown(const struct variable *variable, int64_t wanted);

/* Whether two frames would show the same. Either list may be NULL. */
bool variable_lists_match(const struct variable_list *one, const struct variable_list *other,
                          int64_t wanted);

/* For grouping threads: equal if their frames have the same variables and values. */
uint64_t variables_hash(const struct stack *stack, int64_t wanted);
bool variables_match(const struct stack *one, const struct stack *other, int64_t wanted);
