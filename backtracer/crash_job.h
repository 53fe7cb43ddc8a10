/* One crash from start to finish: capture, symbols, rendering and output, inside the deadline. */
#pragma once

#include <stdbool.h>

#include "backtracer/target/hook_target.h"

/* False if no report could be made, in which case the hook writes its own line. */
bool crash_job_run(struct hook_target *hook);
