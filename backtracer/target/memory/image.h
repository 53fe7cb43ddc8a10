/*
 * An image: an ELF executable or library as it lies in the target's memory. Memory is the
 * authority, since the file may have been deleted or replaced since it was loaded.
 */
#pragma once

#include <elf.h>

#include "backtracer/base/page_cache.h"
#include "backtracer/target/memory/memory_map.h"

enum {
    IMAGE_SEGMENTS_MAX = 64,
    IMAGE_NOTES_MAX = 64,
    IMAGE_DYNAMIC_ENTRIES_MAX = 4096,
    BUILD_ID_MAX = 64
};

struct image {
    size_t index; /* in the order of discovery */
    const char *path;
    struct mapping file; /* one of its file's mappings; zeroed if there is none */
    bool is_program;
    bool is_linked; /* the loader has been seen to list it, and not for dlmopen() */
    /* Set if this is only some of that image's code, mapped again. It has no header in memory. */
    struct image *original;

    uint64_t start; /* where its ELF header is */
    uint64_t end;
    uint64_t bias; /* an address less this is the address in the file's numbering */
    Elf64_Ehdr header;
    Elf64_Phdr segments[IMAGE_SEGMENTS_MAX];

    unsigned char build_id[BUILD_ID_MAX];
    size_t build_id_size;
    uint64_t build_id_file_offset;
    uint64_t package_note; /* the address of its JSON, or 0 */
    size_t package_note_size;

    /* The caps that it passes. With too many segments, image_init() fails. */
    bool has_too_many_segments, has_too_many_notes, has_too_long_build_id;

    bool file_was_sought; /* by image_file() */
    int fd;

    bool go_was_sought; /* by go_module_at() */
    struct go_module *go;
};

/* Reads the headers at `start`. False if they are not those of a 64-bit image. */
bool image_init(struct image *image, struct page_cache *memory, uint64_t start);

/*
 * Describes `mapping` as a second view of the code of `original`, whose file it maps. The result
 * has that one segment, and starts where its header would be. False if the mapping holds no code.
 */
bool image_init_remapped(struct image *image, struct image *original,
                         const struct mapping *mapping);

/* The first segment of a PT_* type, or NULL. */
const Elf64_Phdr *image_segment(const struct image *image, uint32_t type);

/* The loaded segment that holds `address`, or NULL. */
const Elf64_Phdr *image_segment_at(const struct image *image, uint64_t address);

/* Whether the dynamic section is longer than what is searched. */
bool image_has_too_many_dynamic_entries(const struct image *image);

/* The value of a DT_* entry of the dynamic section, or 0. */
uint64_t image_dynamic_value(const struct image *image, struct page_cache *memory, int64_t tag);

/* The same for an entry that points into the image, as an address. */
uint64_t image_dynamic_address(const struct image *image, struct page_cache *memory, int64_t tag);
