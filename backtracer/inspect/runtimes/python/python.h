/* CPython's frames. This finds out which version it is, and whether we know its layout. */
#pragma once

#include "backtracer/inspect/scripts/reading.h"

void python_read(struct script_reading *reading);

/* Before 3.7 there is no _PyRuntime, by which python_read() would be called. */
void python_note_if_old(struct script_reading *reading);
