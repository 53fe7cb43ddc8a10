/* A JSON report that is being read or written, and the parts that have a file of their own. */
#pragma once

#include "backtracer/report/json/fields.h"
#include "backtracer/report/view.h"

/* What the descriptions work on. */
struct document {
    struct report *report; /* only read from, while writing */
    /* For writing. */
    const struct view *view;
    const int64_t *image_numbers; /* from an image's index in the report to its index in the list */
    const struct frame *culprit;
};

/* To read, the report must have its images. `limit` is as for frame_walk_init(). */
void describe_stack(const struct document *document, struct fields *outer, const char *key,
                    struct stack *stack, int64_t limit);

/* As one frame, that of stack_origin(). */
void describe_origin(const struct document *document, struct fields *outer, const char *key,
                     struct stack *origin);

/* A number under `key`, unless its verdict withholds it. */
void describe_judged(struct fields *fields, const char *key, uint64_t *number,
                     struct verdict *verdict);

void describe_signal(struct fields *outer, struct report_signal *signal);
void describe_diagnosis(const struct document *document, struct fields *outer);
void describe_memory(struct fields *outer, struct memory_use *use);
void describe_heap(const struct document *document, struct fields *outer);

/* Completes one that was read from an earlier release. */
void migrate_report(struct report *report);
