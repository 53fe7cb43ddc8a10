/* An image's dynamic symbols, read from memory: they are there even when its file is gone. */
#pragma once

#include "backtracer/base/loaded_symbols.h"
#include "backtracer/target/memory/image.h"

enum exports_outcome {
    EXPORTS_COPIED,
    EXPORTS_MISSING,
    EXPORTS_PAST_LIMIT,
    EXPORTS_PAST_MEMORY
};

/* Copies the table into `arena`, and takes its size off `*memory_left`. */
enum exports_outcome image_exports_copy(const struct image *image, struct page_cache *memory,
                                        struct arena *arena, uint64_t *memory_left,
                                        struct loaded_symbols *exports);

/* The address of what the image exports under `name`, or 0. */
uint64_t image_exports_find(const struct image *image, struct page_cache *memory, const char *name);
