/* The reader of PHP's frames, for the builds that layouts.c lists. */
#pragma once

#include "backtracer/inspect/scripts/reading.h"

void php_read(struct script_reading *reading);
