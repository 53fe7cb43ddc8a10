/*
 * Holds each frame against the call site of its caller.
 *
 * Where the call names another function, that one has left by a jump. If exactly one chain of
 * jumps leads from it to the frame's function, each becomes a frame. If none or several do, or a
 * jump on the way could go anywhere, the caller is marked as following a gap. The name that is
 * called also tells which of several folded functions a frame is in.
 */
#pragma once

#include "backtracer/symbols/call_facts.h"

/* What is known of one image. */
struct image_calls {
    struct report_image *image; /* NULL if it has no sites, and so cannot be asked */
    uint64_t bias;
    struct call_node **nodes;
};

struct stack_links {
    struct image_calls *images; /* by index */
    size_t image_count;
    struct arena *arena;        /* the report's */
    struct address_table links; /* those that took a search, by a hash of their two ends */
};

/* Adds the nodes that the stack needs and that no worker has sent, as wanted ones. */
void stack_links_prepare(struct stack_links *links, const struct stack *stack);

/*
 * Changes the stack, once, before it is expanded. New frames are taken from `*room`, and where
 * that runs out there is a gap.
 */
void stack_links_apply(struct stack_links *links, struct stack *stack, size_t *room);

void stack_links_deinit(struct stack_links *links);
