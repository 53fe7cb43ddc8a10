#include "runtime-hook/recorder/base/exports.h"

#include <stddef.h>

enum {
    VERSION_IS_NOT_DEFAULT = 0x8000
};

/* One library serves both: children inherit the preload, whichever libc they have. */
extern struct r_debug glibc_debug __asm__("_r_debug") __attribute__((weak));
extern struct r_debug *musl_debug __asm__("_dl_debug_addr") __attribute__((weak));

uint64_t exports_value(const struct exports *image, int64_t tag)
{
    for (const Elf64_Dyn *entry = image->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    }
    return 0;
}

/* glibc relocates these entries, except in the vDSO. musl does not. */
void *exports_table(const struct exports *image, int64_t tag)
{
    uint64_t value = exports_value(image, tag);
    return (void *)(value && value < image->bias ? value + image->bias : value);
}

void exports_init(struct exports *image, uintptr_t bias, const void *dynamic)
{
    image->bias = bias;
    image->dynamic = dynamic;
    image->symbols = exports_table(image, DT_SYMTAB);
    image->names = exports_table(image, DT_STRTAB);
    image->versions = exports_table(image, DT_VERSYM);
    image->gnu_hash = exports_table(image, DT_GNU_HASH);
    image->sysv_hash = exports_table(image, DT_HASH);
}

/* strcmp may be a sanitizer's, which is not ready when it first allocates. */
bool exports_is_named(const struct exports *image, const Elf64_Sym *symbol, const char *name)
{
    for (const char *own = image->names + symbol->st_name; *own == *name; own++, name++) {
        if (!*own)
            return true;
    }
    return false;
}

static Elf64_Sym *better_of(const struct exports *image, Elf64_Sym *best, uint32_t index,
                            const char *name)
{
    Elf64_Sym *symbol = &image->symbols[index];
    if (symbol->st_shndx == SHN_UNDEF || !symbol->st_value ||
        !exports_is_named(image, symbol, name))
        return best;
    return best && image->versions && image->versions[index] & VERSION_IS_NOT_DEFAULT ? best
                                                                                      : symbol;
}

static Elf64_Sym *find_by_gnu_hash(const struct exports *image, const char *name)
{
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    uint32_t bucket_count = image->gnu_hash[0], first = image->gnu_hash[1];
    const uint32_t *buckets = image->gnu_hash + 4 + 2 * image->gnu_hash[2];
    Elf64_Sym *best = NULL;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        uint32_t link = buckets[bucket_count + index - first];
        if ((link | 1) == (hash | 1))
            best = better_of(image, best, index, name);
        if (link & 1)
            break;
    }
    return best;
}

static Elf64_Sym *find_by_sysv_hash(const struct exports *image, const char *name)
{
    uint32_t hash = 0;
    for (const char *letter = name; *letter; letter++) {
        hash = (hash << 4) + (unsigned char)*letter;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint32_t bucket_count = image->sysv_hash[0];
    const uint32_t *buckets = image->sysv_hash + 2;
    Elf64_Sym *best = NULL;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index;
         index = buckets[bucket_count + index])
        best = better_of(image, best, index, name);
    return best;
}

Elf64_Sym *exports_find(const struct exports *image, const char *name)
{
    if (!image->symbols || !image->names)
        return NULL;
    if (image->gnu_hash)
        return find_by_gnu_hash(image, name);
    return image->sysv_hash ? find_by_sysv_hash(image, name) : NULL;
}

const struct link_map *exports_first_image(void)
{
    return &musl_debug ? musl_debug->r_map : glibc_debug.r_map;
}

struct definition exports_search(const struct link_map *from, const char *name)
{
    for (const struct link_map *each = from; each; each = each->l_next) {
        struct exports image;
        exports_init(&image, each->l_addr, each->l_ld);
        Elf64_Sym *symbol = exports_find(&image, name);
        if (symbol)
            return (struct definition){each, symbol, image.bias + symbol->st_value};
    }
    return (struct definition){0};
}
