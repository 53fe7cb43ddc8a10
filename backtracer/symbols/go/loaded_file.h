/* A file as it would lie in memory at the addresses that it was linked for. */
#pragma once

#include "backtracer/symbols/elf/elf_file.h"
#include "backtracer/target/memory/image.h"

struct loaded_file {
    const struct elf_file *file;
    struct reader relocations; /* the relative ones */
    struct page_cache *memory;
    struct image image;
};

/* It must not move afterwards. A zeroed one may be closed, and so may one that failed to open. */
bool loaded_file_open(struct loaded_file *loaded, const struct elf_file *file);
void loaded_file_close(struct loaded_file *loaded);
