/* From JSON frames back to a stack, where an address with its inlined calls is one frame again. */
#pragma once

#include <yajl/yajl_tree.h>

#include "backtracer/report/report.h"

/* The report must have its images. `list` may be NULL. */
void stack_read(struct report *report, struct stack *stack, yajl_val list);

/* The site of `count` JSON frames at one address, innermost first. */
struct site *site_read(struct report *report, const yajl_val *frames, size_t count);
