/* CPython's frames. This finds out which version it is, and whether we know its layout. */
#pragma once

#include "backtracer/inspect/scripts/reading.h"

void python_read(struct script_reading *reading);
