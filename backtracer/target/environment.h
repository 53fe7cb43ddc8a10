/* Takes a few of the target's environment variables for our own. */
#pragma once

#include "backtracer/target/target.h"

/* `names` ends with NULL. */
void environment_adopt(struct target *target, const char *const *names);

/* The same from those that its hook saved at load, such as DEBUGINFOD_URLS. NULL takes them all. */
void environment_adopt_saved(struct target *target, const char *const *names);
