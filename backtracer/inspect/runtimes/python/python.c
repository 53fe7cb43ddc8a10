#include "backtracer/inspect/runtimes/python/python.h"

void python_read(struct script_reading *reading)
{
    (void)reading;
}
