/*
 * The places that the options name, for a report that `inquest run` makes in a process of its own.
 * They are opened as the hook would open them, from the directory in which the program was started.
 */
#pragma once

#include "backtracer/pipeline.h"

/* Before the run, once `pipeline->options` is final: sets its needs and its deadline. */
void destinations_prepare(struct pipeline *pipeline);

/*
 * After the run. `summary-to` and cores are only for a crash. SIGPIPE must be blocked or ignored.
 * False if the report could not be rendered.
 */
bool destinations_deliver(struct pipeline *pipeline);
