/* The files of one image, and which of them has its debug information. */
#pragma once

#include "backtracer/symbols/find/debug_search.h"

/* Zeroed, all are closed. It must not be moved once `debug` is set. */
struct image_files {
    struct elf_file own; /* see debug_search_image() */
    struct elf_file separate, cached;
    const struct elf_file *debug; /* one of the three; it is closed if none was found */
    bool has_own_dwarf;
};

/* Sets the rest, once `own` has been sought. */
void image_files_find_debug(struct image_files *files, const struct debug_search *search,
                            struct cache_entry *entry);

void image_files_close(struct image_files *files);
