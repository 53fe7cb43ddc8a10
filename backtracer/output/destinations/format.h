/* The formats in which a report can be written. A new one is a renderer and a row of this table. */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/report/view.h"

typedef void renderer(const struct view *view, struct buffer *into);

struct format {
    const char *extension; /* of its files */
    const char *separator; /* between two reports */
    renderer *whole;
    /* The same in parts, if it can start before all threads have names. Or else just `rest`. */
    renderer *headline, *opening, *rest;
};

/* By enum option_format, whose names are in protocol/options.c since the hook parses them too. */
extern const struct format formats[];
