/* The JavaScript frames of Node. Each is in a machine frame that the unwinder has already found. */
#pragma once

#include "backtracer/inspect/scripts/reading.h"

void v8_read(struct script_reading *reading);
