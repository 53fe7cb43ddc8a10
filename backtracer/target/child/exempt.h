/* Programs that a supervisor stops tracing as soon as they have been executed. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * True for one whose leak check must trace its own threads, for one that is not 64-bit, and for the
 * backtracer of a hook, whose workers may crash or be killed.
 */
bool exempt_from_tracing(pid_t pid);
