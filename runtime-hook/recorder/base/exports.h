/*
 * The dynamic symbols of loaded images, read directly. dlsym() may allocate, takes the loader's
 * lock, clears the program's dlerror(), and is not in libc before glibc 2.34.
 */
#pragma once

#include <link.h>
#include <stdbool.h>

struct exports {
    uintptr_t bias;
    const Elf64_Dyn *dynamic;
    Elf64_Sym *symbols;
    const char *names;
    const uint16_t *versions;
    const uint32_t *gnu_hash, *sysv_hash;
};

void exports_init(struct exports *image, uintptr_t bias, const void *dynamic);

/* The value of a dynamic entry, and the table that one points to. 0 if there is none. */
uint64_t exports_value(const struct exports *image, int64_t tag);
void *exports_table(const struct exports *image, int64_t tag);

/* The image's definition of `name`, in its default version if it has one. Or NULL. */
Elf64_Sym *exports_find(const struct exports *image, const char *name);

bool exports_is_named(const struct exports *image, const Elf64_Sym *symbol, const char *name);

/* The executable, which leads the loader's list. Only at start-up is the list safe to follow. */
const struct link_map *exports_first_image(void);

struct definition {
    const struct link_map *image; /* NULL if there is none */
    Elf64_Sym *symbol;
    uintptr_t address;
};

/* The first definition in `from` or an image after it. For start-up only. */
struct definition exports_search(const struct link_map *from, const char *name);
