/* Start-up, which the first allocation brings about, or else the recorder's constructor. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether calls are to be recorded. Either way, each exported entry point has its real function. */
bool start_recording(void);

/* The definition that one of our exports hides, or 0. It allocates nothing. For start-up only. */
uintptr_t start_next_function(const char *name);
