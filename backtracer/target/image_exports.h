/* An image's dynamic symbols, read from memory: they are there even when its file is gone. */
#pragma once

#include "backtracer/report/report.h"
#include "backtracer/target/image.h"

/* Copies the table into `arena`. False if there is none, or it is past all reason. */
bool image_exports_copy(const struct image *image, struct page_cache *memory, struct arena *arena,
                        struct loaded_symbols *exports);
