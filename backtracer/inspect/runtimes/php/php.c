#include "backtracer/inspect/runtimes/php/php.h"

void php_read(struct script_reading *reading)
{
    (void)reading;
}
