#include "backtracer/symbols/elf/section.h"

#include <endian.h>
#include <stdio.h>

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/bytes/worker_memory.h"

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

_Static_assert(INFLATER_WINDOW_SIZE % SECTION_BLOCK_SIZE == 0, "a block lies within one window");

/* As far as 32-bit DWARF reaches. */
static const uint64_t inflated_size_max = 0xfffffff0;

static const uint64_t none_missing = UINT64_MAX;

void offset_list_add(struct offset_list *list, uint64_t offset)
{
    list->offsets = alloc_grow(list->offsets, &list->capacity, list->count + 1, sizeof offset);
    list->offsets[list->count++] = offset;
}

static int compare_offsets(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

void offset_list_sort(struct offset_list *list)
{
    if (list->count)
        qsort(list->offsets, list->count, sizeof *list->offsets, compare_offsets);
}

struct section section_over(struct reader bytes)
{
    return (struct section){(uint8_t *)bytes.at, bytes.left, .is_corrupt = bytes.failed};
}

static struct section open_compressed(uint64_t type, uint64_t size, struct reader packed)
{
    if (packed.left == 0 || size > inflated_size_max ||
        (type != ELFCOMPRESS_ZLIB && type != ELFCOMPRESS_ZSTD))
        return (struct section){.is_corrupt = true};
    if (size == 0)
        return (struct section){0};
    return (struct section){
        .bytes = worker_memory_reserve(size),
        .size = size,
        .is_loaded = alloc_zeroed(howmany(size, SECTION_BLOCK_SIZE), sizeof(bool)),
        .compression = type == ELFCOMPRESS_ZSTD ? COMPRESSION_ZSTD : COMPRESSION_ZLIB,
        .packed = packed,
    };
}

static const Elf64_Shdr *find(const struct elf_file *file, const char *prefix, const char *name)
{
    char full_name[64];
    snprintf(full_name, sizeof full_name, "%s%s", prefix, name);
    return elf_file_section(file, full_name);
}

struct section section_open(const struct elf_file *file, const char *name)
{
    const Elf64_Shdr *header = find(file, ".debug_", name);
    struct reader stored = elf_file_contents(file, header);
    if (header && header->sh_flags & SHF_COMPRESSED) {
        uint64_t type = reader_number(&stored, 4);
        reader_take(&stored, 4);
        uint64_t size = reader_number(&stored, 8);
        reader_take(&stored, 8);
        return open_compressed(type, size, stored);
    }
    if (!header && (header = find(file, ".zdebug_", name))) {
        stored = elf_file_contents(file, header);
        reader_take(&stored, strlen("ZLIB"));
        uint64_t size = be64toh(reader_number(&stored, 8));
        return open_compressed(ELFCOMPRESS_ZLIB, size, stored);
    }
    return section_over(stored);
}

void section_stop_inflating(struct section *section)
{
    inflater_destroy(section->inflater);
    section->inflater = NULL;
}

/* The inflated bytes from `offset` on, which must all lie in one block. */
static struct reader inflate(struct section *section, uint64_t offset, size_t size)
{
    if (section->is_corrupt)
        return (struct reader){.failed = true};
    if (!section->inflater)
        section->inflater = inflater_create(section->compression, section->packed, section->size);
    struct reader window = inflater_view(section->inflater, offset);
    struct reader part = reader_take(&window, size);
    section->is_corrupt = part.failed;
    if (part.failed)
        section_stop_inflating(section);
    return part;
}

static bool load_blocks(struct section *section, size_t first, size_t end)
{
    size_t missing = 0;
    for (size_t block = first; block < end; block++)
        missing += !section->is_loaded[block];
    if (missing)
        worker_memory_spend((uint64_t)missing * SECTION_BLOCK_SIZE);

    for (size_t block = first; block < end; block++) {
        if (section->is_loaded[block])
            continue;
        size_t offset = block * SECTION_BLOCK_SIZE;
        struct reader part =
            inflate(section, offset, MIN(SECTION_BLOCK_SIZE, section->size - offset));
        if (!part.at)
            return false;
        memcpy(section->bytes + offset, part.at, part.left);
        section->is_loaded[block] = true;
    }
    return true;
}

bool section_fill_block(struct section *section, size_t block)
{
    size_t offset = block * SECTION_BLOCK_SIZE;
    struct reader window = inflater_view(section->inflater, offset);
    struct reader part = reader_take(&window, MIN(SECTION_BLOCK_SIZE, section->size - offset));
    if (part.at)
        memcpy(section->bytes + offset, part.at, part.left);
    return section->is_loaded[block] = part.at != NULL;
}

bool section_has_loaded(const struct section *section, uint64_t offset)
{
    return offset < section->size &&
           (!section_is_compressed(section) || section->is_loaded[offset / SECTION_BLOCK_SIZE]);
}

struct reader section_load(struct section *section, uint64_t offset, uint64_t size)
{
    if (offset >= section->size)
        return (struct reader){.failed = offset > section->size};
    size = MIN(size, section->size - offset);
    if (section_is_compressed(section)) {
        size_t first = MAX(offset / SECTION_BLOCK_SIZE, section->loaded_prefix);
        size_t end = howmany(offset + size, SECTION_BLOCK_SIZE);
        if (!load_blocks(section, first, end))
            return (struct reader){.failed = true};
        if (first == section->loaded_prefix)
            section->loaded_prefix = MAX(first, end);
        /* The next section's inflater can then have these pages, which are already faulted in. */
        if (section->loaded_prefix * SECTION_BLOCK_SIZE >= section->size)
            section_stop_inflating(section);
    }
    return reader_over(section->bytes + offset, size);
}

struct reader section_load_part(struct section *section, uint64_t *offset)
{
    size_t offset_size;
    struct reader start = section_load(section, *offset, DWARF_LENGTH_SIZE_MAX);
    uint64_t length = reader_dwarf_length(&start, &offset_size);
    uint64_t size = MIN(length, section->size) + (offset_size == 8 ? DWARF_LENGTH_SIZE_MAX : 4);
    struct reader part = section_load(section, *offset, size);
    *offset = start.failed || part.failed ? section->size : *offset + part.left;
    return part;
}

struct reader section_peek(struct section *section, uint64_t offset, size_t size)
{
    /* Bytes across two blocks are kept: the window could not go back for a load that follows. */
    if (!section_is_compressed(section) || offset >= section->size ||
        section->is_loaded[offset / SECTION_BLOCK_SIZE] ||
        offset % SECTION_BLOCK_SIZE + size > SECTION_BLOCK_SIZE)
        return section_load(section, offset, size);
    return inflate(section, offset, MIN(size, section->size - offset));
}

/* Of the string at `offset`, the first byte that is not there. */
static uint64_t first_missing_byte(const struct section *section, uint64_t offset)
{
    while (section_has_loaded(section, offset)) {
        size_t length =
            MIN(SECTION_BLOCK_SIZE - offset % SECTION_BLOCK_SIZE, section->size - offset);
        if (memchr(section->bytes + offset, '\0', length))
            return none_missing;
        offset += length;
    }
    return MIN(offset, section->size);
}

const char *section_string(struct section *section, uint64_t offset)
{
    uint64_t missing = first_missing_byte(section, offset);
    if (missing == none_missing)
        return (const char *)section->bytes + offset;
    if (missing < section->size && !section->is_corrupt)
        offset_list_add(&section->pending_strings, offset);
    return NULL;
}

void section_load_pending_strings(struct section *section)
{
    struct offset_list *pending = &section->pending_strings;
    offset_list_sort(pending);
    for (size_t i = 0; i < pending->count; i++) {
        uint64_t missing = first_missing_byte(section, pending->offsets[i]);
        while (missing != none_missing && section_load(section, missing, 1).left)
            missing = first_missing_byte(section, missing);
    }
    pending->count = 0;
}
