#include "backtracer/target/memory/image_exports.h"

#include <string.h>

enum {
    SYMBOLS_MAX = 500000,
    NAME_SIZE_MAX = 128,
    STRINGS_MAX = 32 * 1024 * 1024
};

struct gnu_hash_header {
    uint32_t bucket_count;
    uint32_t first_symbol;
    uint32_t bloom_words;
    uint32_t bloom_shift;
};

/* The table does not state its size: it ends with the chain that starts last. SIZE_MAX if too long.
 */
static size_t count_by_gnu_hash(struct page_cache *memory, uint64_t table)
{
    struct gnu_hash_header header;
    if (!page_cache_read(memory, table, &header, sizeof header))
        return 0;
    if (header.bucket_count > SYMBOLS_MAX)
        return SIZE_MAX;
    uint64_t buckets = table + sizeof header + header.bloom_words * sizeof(uint64_t);
    uint32_t entry;
    uint64_t last = 0;
    for (size_t i = 0; i < header.bucket_count; i++) {
        if (!page_cache_read(memory, buckets + i * sizeof entry, &entry, sizeof entry))
            return 0;
        last = MAX(last, entry);
    }
    uint64_t chains = buckets + header.bucket_count * sizeof entry;
    for (; last >= header.first_symbol && last < SYMBOLS_MAX; last++) {
        uint64_t address = chains + (last - header.first_symbol) * sizeof entry;
        if (!page_cache_read(memory, address, &entry, sizeof entry))
            return 0;
        if (entry & 1)
            return last + 1;
    }
    return last >= SYMBOLS_MAX ? SIZE_MAX : 0;
}

static size_t count_symbols(const struct image *image, struct page_cache *memory)
{
    uint64_t table = image_dynamic_address(image, memory, DT_HASH);
    uint32_t counts[2]; /* of buckets, of symbols */
    if (table && page_cache_read(memory, table, counts, sizeof counts))
        return counts[1];
    table = image_dynamic_address(image, memory, DT_GNU_HASH);
    return table ? count_by_gnu_hash(memory, table) : 0;
}

enum exports_outcome image_exports_copy(const struct image *image, struct page_cache *memory,
                                        struct arena *arena, uint64_t *memory_left,
                                        struct loaded_symbols *exports)
{
    image = image->original ? image->original : image;
    size_t count = count_symbols(image, memory);
    uint64_t strings_size = image_dynamic_value(image, memory, DT_STRSZ);
    if (!count)
        return EXPORTS_MISSING;
    if (count > SYMBOLS_MAX || strings_size > STRINGS_MAX)
        return EXPORTS_PAST_LIMIT;
    uint64_t size = count * sizeof(Elf64_Sym) + strings_size;
    if (size > *memory_left)
        return EXPORTS_PAST_MEMORY;
    *memory_left -= size;

    Elf64_Sym *symbols = arena_alloc(arena, count * sizeof *symbols);
    char *strings = arena_alloc(arena, strings_size + 1);
    if (!page_cache_read(memory, image_dynamic_address(image, memory, DT_SYMTAB), symbols,
                         count * sizeof *symbols) ||
        !page_cache_read(memory, image_dynamic_address(image, memory, DT_STRTAB), strings,
                         strings_size))
        return EXPORTS_MISSING;
    *exports = (struct loaded_symbols){symbols, count, strings, strings_size + 1};
    return EXPORTS_COPIED;
}

static uint32_t gnu_hash(const char *name)
{
    uint32_t hash = 5381;
    while (*name)
        hash = hash * 33 + (unsigned char)*name++;
    return hash;
}

/* The symbols from `first` up to, but without, `end`. */
struct candidates {
    size_t first, end;
};

/* Those of the name's chain, or without that table all. A miss must not read a large table. */
static struct candidates candidates_for(const struct image *image, struct page_cache *memory,
                                        const char *name)
{
    uint64_t table = image_dynamic_address(image, memory, DT_GNU_HASH);
    struct gnu_hash_header header;
    if (!table || !page_cache_read(memory, table, &header, sizeof header) || !header.bucket_count)
        return (struct candidates){0, count_symbols(image, memory)};
    uint32_t first, entry = 0;
    uint64_t buckets = table + sizeof header + header.bloom_words * sizeof(uint64_t);
    uint64_t chains = buckets + header.bucket_count * sizeof entry;
    if (!page_cache_read(memory, buckets + gnu_hash(name) % header.bucket_count * sizeof first,
                         &first, sizeof first) ||
        !first || first < header.first_symbol)
        return (struct candidates){0};
    size_t end = first;
    while (!(entry & 1) && end < SYMBOLS_MAX &&
           page_cache_read(memory, chains + (end - header.first_symbol) * sizeof entry, &entry,
                           sizeof entry))
        end++;
    return (struct candidates){first, end};
}

uint64_t image_exports_find(const struct image *image, struct page_cache *memory, const char *name)
{
    uint64_t symbols = image_dynamic_address(image, memory, DT_SYMTAB);
    uint64_t strings = image_dynamic_address(image, memory, DT_STRTAB);
    struct candidates candidates = candidates_for(image, memory, name);
    Elf64_Sym symbol;
    char found[NAME_SIZE_MAX];
    for (size_t i = candidates.first;
         i < candidates.end && candidates.end <= SYMBOLS_MAX &&
         page_cache_read(memory, symbols + i * sizeof symbol, &symbol, sizeof symbol);
         i++) {
        if (symbol.st_shndx != SHN_UNDEF &&
            page_cache_read_string(memory, strings + symbol.st_name, found,
                                   MIN(strlen(name) + 2, sizeof found)) &&
            strcmp(found, name) == 0)
            return image->bias + symbol.st_value;
    }
    return 0;
}
