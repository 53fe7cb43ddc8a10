/*
 * The executable and the libraries, from the dynamic linker's list. dladdr() and dl_iterate_phdr()
 * take its lock, which a crashed thread may hold.
 */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

struct image {
    const char *path;
    uintptr_t bias;
    uintptr_t start; /* where its ELF header is */
    uintptr_t end;
    const Elf64_Phdr *segments;
    const Elf64_Phdr *segments_end;
};

/*
 * The kernel checks each read, unless a filter forbids it: after a crash the list may be damaged,
 * and a library that was linked for a fixed address has no header where these look for it.
 */
bool image_find(uintptr_t address, struct image *image);
bool image_of(const struct link_map *entry, struct image *image);

/* As image_find(), but it looks in the executable alone, and so never reads the list. */
bool image_find_in_program(uintptr_t address, struct image *image);

/* The segment of this type that holds `address`, or the first of the type if that is 0. */
const Elf64_Phdr *image_segment(const struct image *image, uint32_t type, uintptr_t address);

/* The value of a dynamic entry, or 0. */
uintptr_t image_dynamic(const struct image *image, int64_t tag);

/* NULL if it has none. */
const uint8_t *image_build_id(const struct image *image, size_t *size);
