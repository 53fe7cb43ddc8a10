#include "backtracer/inspect/runtimes/ruby/ruby.h"

void ruby_read(struct script_reading *reading)
{
    (void)reading;
}
