/* Goes through each interpreter's thread states, and gives their frames to the report's threads. */
#pragma once

#include "backtracer/inspect/runtimes/python/objects.h"

/* `python` has what comes before `steps_left`, and is otherwise zero. */
void python_read_interpreters(struct python *python);
