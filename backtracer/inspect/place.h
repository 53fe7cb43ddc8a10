/* Words for where an address is: whose stack, which image, which mapping. Never what it holds. */
#pragma once

#include "backtracer/inspect/inspection.h"

struct place {
    const char *article; /* to put before the name in a sentence: "the ", "an " or "" */
    const char *name;    /* "stack of thread 7", "heap", a path or "anonymous mapping of 8 KiB" */
};

struct place place_of_mapping(struct inspection *inspection, const struct mapping *mapping);
