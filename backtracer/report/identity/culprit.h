/* Which frames are the program's own, and which one of them a person should look at first. */
#pragma once

#include "backtracer/report/report.h"

/* What runs a script and passes on its calls. Only for a stack that has script frames. */
bool culprit_is_evaluator(const struct stack *stack, const struct frame *frame);

/* In a library of the language, an evaluator or the start-up code. */
bool culprit_is_runtime(const struct stack *stack, const struct frame *frame, bool has_scripts);

/* A frame with neither an image nor a name, as after a call through NULL, is nobody's. */
bool culprit_is_programs_own(const struct stack *stack, const struct frame *frame,
                             bool has_scripts);

/* The innermost frame of the program's own, from the fault on. NULL if there is none. */
const struct frame *stack_culprit(const struct stack *stack);

/* That of the first thread, or NULL. */
const struct frame *report_culprit(const struct report *report);
