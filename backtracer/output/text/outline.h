/*
 * A stack as the rows that a person reads: frames, and one row for each run of frames that is
 * folded. Every frame is in exactly one row. Folding only ever hides more than `limit` and `top`
 * do; it never brings back a frame that they left out.
 */
#pragma once

#include "backtracer/report/view.h"

enum row_kind {
    ROW_FRAME,
    ROW_OMITTED,
    ROW_REPEATS,   /* further turns of the `period` rows above */
    ROW_ABORTING,  /* the runtime on its way from the program's call to SIGABRT */
    ROW_RUNTIME,   /* between a call of the program's and a call back into it */
    ROW_EVALUATOR, /* what runs a script, and passes on its calls */
    ROW_START_UP,
};

struct outline_row {
    enum row_kind kind;
    size_t number; /* of its first frame */
    size_t count;  /* of frames. A script's row may stand for the frame that runs it too */
    size_t period;
    enum frame_trust trust; /* the least among its frames */

    /* For ROW_FRAME. */
    const struct frame_cells *cells; /* for the renderer to keep */
    const struct site *site;
    struct source_call call;
    const struct variable_list *variables; /* or NULL */
    bool inlined, is_fault, follows_gap, is_tail_call, is_culprit, is_own;
    bool is_runtime;   /* in the C, C++ or Rust library, and so not the program's own code */
    bool is_evaluator; /* only in a stack that has script frames */
};

struct outline {
    struct outline_row *rows;
    size_t count;
    size_t capacity;
    const struct frame *culprit; /* while the rows are made */
};

void outline_init(struct outline *outline, const struct view *view, const struct stack *stack);
void outline_deinit(struct outline *outline);

/* The index of the innermost frame of the program's own, from the fault on, or `count`. */
size_t outline_first_own(const struct outline *outline);
