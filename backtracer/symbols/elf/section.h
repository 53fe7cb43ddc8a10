/*
 * A debug section of which only the parts that are asked for take time and memory.
 *
 * `bytes` always spans the whole section and never moves. A plain section is the mapped file. A
 * compressed one starts as untouched address space, and is filled in a block at a time; the rest
 * reads as zeros. Loading is cheap in ascending order only (see inflater.h).
 *
 * Sections, and all that is built on them, last until the worker exits.
 */
#pragma once

#include "backtracer/symbols/bytes/inflater.h"
#include "backtracer/symbols/elf/elf_file.h"

enum {
    SECTION_BLOCK_SIZE = 4096,
    DWARF_LENGTH_SIZE_MAX = 12
};

/* Offsets that somebody asked for, to be loaded together in one pass. */
struct offset_list {
    uint64_t *offsets;
    size_t count, capacity;
};

void offset_list_add(struct offset_list *list, uint64_t offset);
void offset_list_sort(struct offset_list *list);

/* A zeroed section is empty. */
struct section {
    uint8_t *bytes;
    size_t size;
    bool is_corrupt; /* nothing more will be loaded */

    bool *is_loaded; /* by block; NULL for a plain section */
    size_t loaded_prefix;
    enum compression compression;
    struct reader packed;
    struct inflater *inflater;
    struct offset_list pending_strings;
};

/* `name` is what follows ".debug_". A section that the file lacks is empty. */
struct section section_open(const struct elf_file *file, const char *name);

/* A plain section that stands for `bytes`. */
struct section section_over(struct reader bytes);

static inline bool section_is_compressed(const struct section *section)
{
    return section->is_loaded != NULL;
}

bool section_has_loaded(const struct section *section, uint64_t offset);

/* Loads `size` bytes, or as many as the section has from `offset` on, and returns them. */
struct reader section_load(struct section *section, uint64_t offset, uint64_t size);

static inline struct reader section_load_all(struct section *section)
{
    return section_load(section, 0, section->size);
}

/*
 * Loads one unit's part of a section such as .debug_aranges, with the length that starts it, and
 * moves `offset` past that. A bad length moves it to the section's end.
 */
struct reader section_load_part(struct section *section, uint64_t *offset);

/* Like section_load(), for a few bytes that need not be kept. The result lasts until the next call.
 */
struct reader section_peek(struct section *section, uint64_t offset, size_t size);

/* For section_prefetch.c: it needs an inflater, spends no memory and marks nothing as corrupt. */
bool section_fill_block(struct section *section, size_t block);

/* Must precede the closing of a file whose section is partly loaded: a thread may be reading it. */
void section_stop_inflating(struct section *section);

/* NULL if the string is invalid, or not loaded yet: then it is added to `pending_strings`. */
const char *section_string(struct section *section, uint64_t offset);
void section_load_pending_strings(struct section *section);
