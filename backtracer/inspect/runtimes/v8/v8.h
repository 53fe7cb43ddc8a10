/* The reader of its script frames. */
#pragma once

#include "backtracer/inspect/scripts/reading.h"

void v8_read(struct script_reading *reading);
