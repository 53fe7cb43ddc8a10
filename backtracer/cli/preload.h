/* Sets up this process's environment so that what it executes loads the hook. */
#pragma once

#include <stdbool.h>

/* `options` is a value for INQUEST. On failure it has complained. */
bool preload_hook(const char *options, bool prefers_musl);

/* The same, for the allocation recorder. */
bool preload_recorder(bool prefers_musl);
