/* The heap's passes: for `heap=yes` after a crash, and for `inquest heap`. */
#pragma once

#include "backtracer/base/memory_budget.h"
#include "backtracer/inspect/heap/heap.h"
#include "backtracer/report/view.h"

/* A live process's has one. */
struct heap_listener {
    /* It must not wait, since the process may be stopped. False ends the reading. */
    bool (*hear_progress)(void *argument, const char *words);
    void (*take_text)(void *argument, const struct buffer *text);
    void *argument;
};

struct heap_inspection {
    /* Set by whoever asks. */
    struct heap_listener listener;
    uint64_t holders_of; /* an address in the object to explain, or 0 */
    bool
        may_try_again; /* a thread that was stopped inside malloc leaves the heap looking damaged */

    struct heap heap;
    bool was_read;
    bool is_better_read_again; /* which fails the inspection */
    struct deadline next_progress;
    struct buffer *rendered;
};

void heap_inspection_read(struct heap_inspection *work, struct deadline deadline,
                          struct memory_budget memory);

/* Adds the summary to the report. It needs the process no more. */
void heap_inspection_analyse(struct heap_inspection *work);

/* Has JSON include the whole graph. The listener takes it out of `rendered` piece by piece. */
void heap_inspection_add_graph(struct heap_inspection *work, struct view *view,
                               struct buffer *rendered);
