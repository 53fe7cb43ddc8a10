/* Turns DWARF's types into layouts. For a worker only, as the catalogue is. */
#pragma once

#include "backtracer/symbols/layouts/catalogue.h"

/* Writes the whole stream that answers the catalogue's query. */
void describe_layouts(struct catalogue *catalogue, struct buffer *stream);
