/* The reader of a HotSpot JVM's frames, thread names and monitors. */
#pragma once

#include "backtracer/inspect/scripts/reading.h"
#include "backtracer/target/hotspot/vm.h"

void hotspot_read(struct script_reading *reading);

/* The part of that which follows hotspot_open(). */
void hotspot_read_threads(struct script_reading *reading, const struct hotspot_vm *vm);
