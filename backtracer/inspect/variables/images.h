/*
 * The files of the process's images, as a reader opens them: each when an address first leads to
 * it, and for good. Their notes are dropped, since the symbols stage meets the same files.
 */
#pragma once

#include "backtracer/inspect/variables/query.h"
#include "backtracer/symbols/find/image_files.h"

struct opened_image {
    struct opened_images *all;
    struct opened_image *next;
    const struct image *loaded;
    struct report_image described;
    struct debug_search search;
    struct cache_entry cached;
    struct image_files files;
    struct loaded_symbols symbols;
    Dwarf_CFI *cfi;              /* NULL until it is needed */
    struct source_lookup lookup; /* its file is NULL until the DWARF has been asked for */
};

/* Set the first member, and zero the rest. */
struct opened_images {
    const struct query *query;
    struct opened_image *first;
    struct results notes;
    struct address_table names;     /* by address */
    struct address_table functions; /* what entry_values.c knows of each, by its address */
    struct arena arena;
};

/* NULL if no image is there. */
struct opened_image *opened_images_at(struct opened_images *images, uint64_t address);

/* Parallel to `addresses`, which are as the file numbers them. NULL if it has no sound DWARF. */
struct source_finding *opened_image_find(struct opened_image *image,
                                         const struct address_list *addresses);

/* Where the function with this symbol is in the process. 0 unless the image has exactly one. */
uint64_t opened_image_function(const struct opened_image *image, const char *name);

/* As struct value_context has it. */
bool opened_images_name(struct opened_images *images, uint64_t address, struct buffer *name);

/* As dwarf_file.h has them, for all images. */
size_t opened_images_pending_count(const struct opened_images *images);
void opened_images_load_pending(struct opened_images *images);
