/*
 * Chooses the memory of an excerpt, the most needed first: what leads to the images, the stacks,
 * the globals, the thread-locals, and then the start of whatever those point to.
 */
#pragma once

#include "backtracer/output/memory_files/excerpt.h"

struct plan {
    /* Set by the caller, who zeroes the rest. */
    struct excerpt *excerpt;
    struct process *process;
    uint64_t left;            /* bytes that may still be kept */
    struct deadline deadline; /* for the parts that can be done without */

    struct spans excluded;
    struct spans kept, zeros; /* all in readable mappings; merged at the end, but may overlap */
    struct spans stacks;      /* in the order of the threads */
    size_t crashed_stack_count;
};

/* False if there is no room for the least that a debugger needs. */
bool plan_make(struct plan *plan);
void plan_deinit(struct plan *plan);

/* For its parts. */
bool plan_may_keep(const struct plan *plan, const struct mapping *mapping);
/* Keeps what may be kept of the span. False if there was no room for all of that. */
bool plan_keep(struct plan *plan, uint64_t address, uint64_t size);

void plan_globals(struct plan *plan);
void plan_pointees(struct plan *plan);

/*
 * For when the plan has been copied. It needs a small part of `limit`, the excerpt's. If the
 * deadline passes it is unfinished, and the excerpt must not be used.
 */
void plan_mark_spills(const struct plan *plan, uint64_t limit, struct deadline deadline);
