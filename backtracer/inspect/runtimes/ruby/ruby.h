/* Reads the script frames of CRuby, from the fiber that each thread is running. */
#pragma once

#include "backtracer/inspect/scripts/reading.h"

void ruby_read(struct script_reading *reading);
