#include "backtracer/inspect/runtimes/ruby/objects.h"

#include <string.h>

enum {
    EMBEDDED_STRING_LENGTH_SHIFT = 14,
    EMBEDDED_STRING_LENGTH_MASK = 0x1f,
    EMBEDDED_ARRAY_LENGTH_SHIFT = 15,
    EMBEDDED_ARRAY_LENGTH_MASK = 0x7f,
    ID_SCOPE_BITS = 4,
    IDS_PER_PART = 512,
    IDS_MIN = 1000, /* Ruby starts with more */
    IDS_MAX = 1 << 28,
    DATA_SEARCHED_MAX = 1024 * 1024,
};

void ruby_deinit(struct ruby *ruby)
{
    address_table_deinit(&ruby->strings);
    address_table_deinit(&ruby->code);
}

uint64_t ruby_word(const struct ruby *ruby, uint64_t address)
{
    uint64_t word;
    return page_cache_read_word(ruby->memory, address, &word) ? word : 0;
}

uint32_t ruby_half_word(const struct ruby *ruby, uint64_t address)
{
    uint32_t half;
    return page_cache_read(ruby->memory, address, &half, sizeof half) ? half : 0;
}

uint64_t ruby_flags(const struct ruby *ruby, uint64_t value)
{
    return value >= CACHE_PAGE_SIZE && value % RUBY_WORD == 0 ? ruby_word(ruby, value) : 0;
}

uint64_t ruby_array_item(const struct ruby *ruby, uint64_t array, uint64_t index)
{
    uint64_t flags = ruby_flags(ruby, array);
    if ((flags & RUBY_TYPE_MASK) != RUBY_ARRAY)
        return 0;
    uint64_t length = flags >> EMBEDDED_ARRAY_LENGTH_SHIFT & EMBEDDED_ARRAY_LENGTH_MASK;
    uint64_t items = array + RUBY_ARRAY_EMBEDDED;
    if (!(flags & RUBY_ARRAY_IS_EMBEDDED)) {
        length = ruby_word(ruby, array + RUBY_LENGTH);
        items = ruby_word(ruby, array + RUBY_ARRAY_ITEMS);
    }
    return index < length ? ruby_word(ruby, items + index * RUBY_WORD) : 0;
}

static struct span string_bytes(const struct ruby *ruby, uint64_t string)
{
    uint64_t flags = ruby_flags(ruby, string);
    if ((flags & RUBY_TYPE_MASK) != RUBY_STRING)
        return (struct span){0};
    uint64_t length = ruby_word(ruby, string + RUBY_LENGTH);
    if (flags & RUBY_STRING_IS_APART)
        return (struct span){ruby_word(ruby, string + RUBY_STRING_BYTES), length};
    if (ruby->layout->has_length_in_flags)
        return (struct span){string + RUBY_LENGTH,
                             flags >> EMBEDDED_STRING_LENGTH_SHIFT & EMBEDDED_STRING_LENGTH_MASK};
    return (struct span){string + RUBY_STRING_BYTES, length};
}

const char *ruby_string(struct ruby *ruby, uint64_t string)
{
    char *text = address_table_get(&ruby->strings, string);
    if (text)
        return text;
    char bytes[SCRIPT_TEXT_MAX];
    struct span span = string_bytes(ruby, string);
    size_t size = MIN(span.size, sizeof bytes);
    if (!size || !page_cache_read(ruby->memory, span.address, bytes, size) ||
        memchr(bytes, 0, size))
        return NULL;
    text = arena_substring(ruby->arena, bytes, size);
    address_table_put(&ruby->strings, string, text);
    return text;
}

/* The table is an array of arrays, with a string and a symbol for each serial number. */
static uint64_t name_in(const struct ruby *ruby, uint64_t names, uint64_t serial)
{
    return ruby_array_item(ruby, ruby_array_item(ruby, names, serial / IDS_PER_PART),
                           serial % IDS_PER_PART * 2);
}

/* An operator of one character is its own serial number. */
static bool names_operator(const struct ruby *ruby, uint64_t names, unsigned char sign)
{
    struct span span = string_bytes(ruby, name_in(ruby, names, sign));
    unsigned char found;
    return span.size == 1 && page_cache_read(ruby->memory, span.address, &found, 1) &&
           found == sign;
}

/*
 * `ruby_global_symbols` is never exported. It is initialised data, which lies at the end of what a
 * segment has in the file, and it starts with the number of IDs.
 */
static uint64_t find_names_in(const struct ruby *ruby, const Elf64_Phdr *segment)
{
    const struct image *image = ruby->reading->image;
    uint64_t end = (image->bias + segment->p_vaddr + segment->p_filesz) / RUBY_WORD * RUBY_WORD;
    for (uint64_t below = RUBY_WORD; below <= MIN(segment->p_filesz, DATA_SEARCHED_MAX);
         below += RUBY_WORD) {
        uint64_t count = ruby_word(ruby, end - below);
        if (count < IDS_MIN || count > IDS_MAX)
            continue;
        uint64_t names = ruby_word(ruby, end - below + RUBY_SYMBOLS_NAMES);
        if (names_operator(ruby, names, '+') && names_operator(ruby, names, '%'))
            return names;
    }
    return 0;
}

const char *ruby_id_name(struct ruby *ruby, uint64_t id)
{
    const struct image *image = ruby->reading->image;
    for (size_t i = image->header.e_phnum; !ruby->names_were_sought && !ruby->names && i-- > 0;) {
        if (image->segments[i].p_type == PT_LOAD && image->segments[i].p_flags & PF_W)
            ruby->names = find_names_in(ruby, &image->segments[i]);
    }
    ruby->names_were_sought = true;
    uint64_t serial = id > ruby->layout->last_operator_id ? id >> ID_SCOPE_BITS : id;
    return ruby_string(ruby, name_in(ruby, ruby->names, serial));
}
