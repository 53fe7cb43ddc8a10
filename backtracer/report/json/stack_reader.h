/* From JSON frames back to a stack, where an address with its inlined calls is one frame again. */
#pragma once

#include "backtracer/report/report.h"

/* The report must have its images. `list` may be NULL. */
void stack_read(struct report *report, struct stack *stack, struct json *list);

void frame_read(struct report *report, struct stack *stack, struct json *element);
