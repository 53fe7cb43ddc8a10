/* The reader of its script frames. */
#pragma once

#include "backtracer/inspect/scripts/reading.h"

void php_read(struct script_reading *reading);
