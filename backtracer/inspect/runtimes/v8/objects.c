#include "backtracer/inspect/runtimes/v8/objects.h"

#include "backtracer/base/text/utf8.h"

enum {
    MAP_TYPE = 12,
    ARRAY_LENGTH = 8,
    ARRAY_BYTES_MAX = 4 << 20,
    BYTES_READ_MAX = 64 << 20,

    STRING_LENGTH = 12,
    STRING_FIRST = 16, /* its characters, or the string that has them */
    STRING_SECOND = 24,
    STRING_DEPTH_MAX = 32,
    FIRST_NONSTRING_TYPE = 0x80,
};

/* The bits of a string's type. */
enum {
    SEQUENTIAL = 0,
    CONS = 1,
    EXTERNAL = 2,
    SLICED = 3,
    THIN = 5,
    REPRESENTATION = 7,
    ONE_BYTE = 8,
    UNCACHED = 16, /* only a virtual function knows where its characters are */
};

void v8_heap_deinit(struct v8_heap *heap)
{
    address_table_deinit(&heap->functions);
    address_table_deinit(&heap->scripts);
    address_table_deinit(&heap->arrays);
    address_table_deinit(&heap->code);
    address_table_deinit(&heap->places);
    arena_deinit(&heap->scratch);
}

bool v8_spend(struct v8_heap *heap, uint64_t bytes)
{
    heap->bytes_read += bytes;
    return heap->bytes_read <= BYTES_READ_MAX;
}

uint64_t v8_number_at(const struct v8_heap *heap, uint64_t address, size_t size)
{
    uint64_t value = 0;
    return page_cache_read(heap->process->memory, address, &value, size) ? value : 0;
}

static bool is_object(uint64_t word)
{
    return word % V8_WORD == V8_TAG && word > CACHE_PAGE_SIZE && word >> 56 == 0;
}

uint64_t v8_field(const struct v8_heap *heap, uint64_t object, int64_t offset)
{
    return is_object(object) ? v8_number_at(heap, object - V8_TAG + offset, V8_WORD) : 0;
}

uint32_t v8_field32(const struct v8_heap *heap, uint64_t object, int64_t offset)
{
    return is_object(object) ? v8_number_at(heap, object - V8_TAG + offset, sizeof(uint32_t)) : 0;
}

int32_t v8_type(const struct v8_heap *heap, uint64_t object)
{
    uint64_t map = v8_field(heap, object, 0);
    /* The collector leaves the address of the copy there, and the other fields as they were. */
    if (map % V8_WORD == 0)
        map = v8_field(heap, map + V8_TAG, 0);
    if ((uint16_t)v8_field32(heap, v8_field(heap, map, 0), MAP_TYPE) != heap->layout->type.map)
        return V8_NO_TYPE;
    return (uint16_t)v8_field32(heap, map, MAP_TYPE);
}

uint32_t v8_length(const struct v8_heap *heap, uint64_t array)
{
    uint64_t word = v8_field(heap, array, ARRAY_LENGTH);
    return v8_is_integer(word) ? (uint32_t)v8_integer(word) : 0;
}

uint64_t v8_element(const struct v8_heap *heap, uint64_t array, int64_t index)
{
    if (index < 0 || index >= v8_length(heap, array))
        return 0;
    return v8_field(heap, array, V8_ARRAY_HEADER + index * V8_WORD);
}

struct reader v8_bytes(struct v8_heap *heap, uint64_t array)
{
    const struct v8_layout *layout = heap->layout;
    struct reader *known = address_table_get(&heap->arrays, array);
    if (known)
        return *known;
    known = arena_alloc(&heap->scratch, sizeof *known);
    address_table_put(&heap->arrays, array, known);
    reader_fail(known);

    int32_t type = v8_type(heap, array);
    bool is_bytecode = type == layout->type.bytecode;
    uint32_t size = v8_length(heap, array);
    if ((!is_bytecode && type != layout->type.bytes && type != layout->type.trusted_bytes) ||
        size > ARRAY_BYTES_MAX || !v8_spend(heap, size))
        return *known;
    uint64_t start = array - V8_TAG + (is_bytecode ? layout->bytecode_start : V8_ARRAY_HEADER);
    void *bytes = arena_alloc(&heap->scratch, size + 1);
    if (page_cache_read(heap->process->memory, start, bytes, size))
        *known = reader_over(bytes, size);
    return *known;
}

bool v8_is_string(const struct v8_heap *heap, uint64_t object)
{
    int32_t type = v8_type(heap, object);
    return type != V8_NO_TYPE && type < FIRST_NONSTRING_TYPE;
}

uint32_t v8_string_length(const struct v8_heap *heap, uint64_t string)
{
    return v8_is_string(heap, string) ? v8_field32(heap, string, STRING_LENGTH) : 0;
}

static bool read_characters(const struct v8_heap *heap, uint64_t start, bool is_one_byte,
                            uint64_t from, uint32_t count, uint16_t *into)
{
    size_t width = is_one_byte ? 1 : 2;
    if (!page_cache_read(heap->process->memory, start + from * width, into, count * width))
        return false;
    for (uint32_t i = count; is_one_byte && i > 0; i--)
        into[i - 1] = ((const uint8_t *)into)[i - 1];
    return true;
}

/* Copies from the one flat string that holds the unit at `from`, and returns how many. */
static uint32_t read_piece(const struct v8_heap *heap, uint64_t string, uint64_t from,
                           uint32_t count, uint16_t *into)
{
    for (int depth = 0; depth < STRING_DEPTH_MAX; depth++) {
        uint32_t length = v8_string_length(heap, string);
        if (from >= length)
            return 0;
        count = MIN(count, length - from);
        int32_t type = v8_type(heap, string);
        uint64_t first = v8_field(heap, string, STRING_FIRST);
        uint64_t second = v8_field(heap, string, STRING_SECOND);
        switch (type & REPRESENTATION) {
        case SEQUENTIAL:
            first = string - V8_TAG + STRING_FIRST;
            return read_characters(heap, first, type & ONE_BYTE, from, count, into) ? count : 0;
        case EXTERNAL:
            if (type & UNCACHED)
                return 0;
            return read_characters(heap, second, type & ONE_BYTE, from, count, into) ? count : 0;
        case CONS:
            length = v8_string_length(heap, first);
            string = from < length ? first : second;
            from -= from < length ? 0 : length;
            break;
        case SLICED:
            from += (uint32_t)v8_integer(second);
            string = first;
            break;
        case THIN:
            string = first;
            break;
        default:
            return 0;
        }
    }
    return 0;
}

bool v8_string_read(const struct v8_heap *heap, uint64_t string, uint32_t from, uint32_t count,
                    uint16_t *into)
{
    for (uint32_t done = 0, piece; done < count; done += piece) {
        piece = read_piece(heap, string, (uint64_t)from + done, count - done, into + done);
        if (!piece)
            return false;
    }
    return true;
}

const char *v8_string_text(struct v8_heap *heap, uint64_t string)
{
    uint16_t units[SCRIPT_TEXT_MAX];
    uint32_t count = MIN(v8_string_length(heap, string), COUNT_OF(units));
    if (!count || !v8_string_read(heap, string, 0, count, units))
        return NULL;
    char text[SCRIPT_TEXT_MAX];
    size_t length = 0;
    for (uint32_t i = 0; i < count && length + 4 <= sizeof text; i++) {
        uint32_t point = units[i];
        if (point >> 10 == 0xd800 >> 10 && i + 1 < count && units[i + 1] >> 10 == 0xdc00 >> 10)
            point = 0x10000 + ((point & 0x3ff) << 10 | (units[++i] & 0x3ff));
        else if (point >> 11 == 0xd800 >> 11)
            point = 0xfffd; /* half of a pair */
        length += utf8_encode(point, text + length);
    }
    return arena_substring(heap->names, text, length);
}
