/* What Go's runtime printed as it gave up, read back from its memory. Each is NULL if unknown. */
#pragma once

#include "backtracer/target/go/module.h"

/* The values of the panics of the goroutine that has `sp`: a line for each, from the first. */
const char *go_panic_message(struct go_module *module, uint64_t sp, struct arena *arena);

/* The argument of the call to throw or fatal that has this frame. */
const char *go_throw_message(struct go_module *module, struct span frame, struct arena *arena);
