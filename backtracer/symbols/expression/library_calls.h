/* The C library's functions on strings and memory, and which of their arguments they go through. */
#pragma once

#include "backtracer/base/arena.h"
#include "backtracer/report/question.h"

struct library_call {
    const char *name;   /* as the source has it */
    int argument_count; /* 0 if the function is not one of these */
    int argument;       /* the one at fault, or -1 */
};

/* For a question about an argument. `symbol` is what the call goes to. */
struct library_call library_call_for(const struct question *question, const char *symbol,
                                     struct arena *arena);
