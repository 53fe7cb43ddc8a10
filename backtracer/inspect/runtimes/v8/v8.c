#include "backtracer/inspect/runtimes/v8/v8.h"

void v8_read(struct script_reading *reading)
{
    (void)reading;
}
