/* The options that the hook was loaded with, parsed again on our side. */
#pragma once

#include "backtracer/base/notes.h"
#include "backtracer/target/target.h"
#include "protocol/options.h"

/* Bad options become notes. The strings go in `arena`. */
void hook_options_read(struct options *options, struct target *target, struct arena *arena,
                       struct notes *notes);
