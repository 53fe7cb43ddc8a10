/* Names for addresses in images, of variables as well as functions, from symbol tables alone. */
#pragma once

#include "backtracer/inspect/inspection.h"

struct named_address {
    uint64_t address;
    void *owner; /* the caller's own, to know it by once it is sorted */

    const struct image *image;
    const char *symbol;
    uint64_t offset; /* in the symbol, or without one in the image */
};

enum name_search {
    NAMES_FROM_IMAGE,     /* quick enough for every crash */
    NAMES_FROM_DEBUG_DIR, /* for a stripped image, also in the cache and its debug file */
};

/* Sorts `wanted` by address. An address outside every image is left unnamed. */
void address_names_find(struct inspection *inspection, struct named_address *wanted, size_t count,
                        enum name_search search, struct arena *arena);

/* "symbol", "symbol+0x8", or failing those "image+0x4020". It must be in an image. */
const char *address_names_text(const struct named_address *named, struct arena *arena);
