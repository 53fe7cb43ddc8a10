/* Which loaded image an address is in. */
#pragma once

#include <link.h>
#include <stdbool.h>

struct range {
    uintptr_t start, size;
};

static inline bool range_has(struct range range, uintptr_t address)
{
    return address - range.start < range.size;
}

struct loaded_image {
    struct range range;
    uintptr_t bias;
    const char *name; /* the loader's own copy, which it frees when it unloads the image */
    const Elf64_Phdr *segments;
    size_t segment_count;
};

/* At start-up, before anything else here. */
void images_init(void);

/* For an address in code that is running, so that its image cannot go. False if it is in none. */
bool images_find(uintptr_t address, struct loaded_image *found);

/* The first segment of this type, or NULL. Unless `address` is 0, it must lie in it. */
const Elf64_Phdr *images_segment(const struct loaded_image *image, uint32_t type,
                                 uintptr_t address);

/* If images_find() has given an image with this very name, forgets it and returns its range. */
struct range images_forget(const void *name);
