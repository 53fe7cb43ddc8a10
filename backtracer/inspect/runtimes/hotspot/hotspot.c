#include "backtracer/inspect/runtimes/hotspot/hotspot.h"

void hotspot_read(struct script_reading *reading)
{
    (void)reading;
}
