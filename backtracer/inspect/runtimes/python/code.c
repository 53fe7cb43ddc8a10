#include "backtracer/inspect/runtimes/python/code.h"

enum {
    CO_COROUTINE = 0x80,
    LINES_SIZE_MAX = 4 << 20,
    BYTES_KEPT_PER_STEP = 16,
    BYTES_DECODED_PER_STEP = 256,

    /* The kinds of entry from 3.11 on: see locations.md in CPython's source. */
    ENTRY_START = 0x80,
    ENTRY_SAME_LINE = 10,
    ENTRY_NO_COLUMNS = 13,
    ENTRY_LONG = 14,
    ENTRY_NO_LINE = 15,
};

static void read_lines(struct python *python, uint64_t bytes, struct python_code *code)
{
    uint64_t size = python_word(python, bytes, python->layout.object_size);
    if (!python_is(python, bytes, PYTHON_BYTES) || size > LINES_SIZE_MAX ||
        !python_spend(python, size / BYTES_KEPT_PER_STEP))
        return;
    uint8_t *lines = arena_alloc(&python->scratch, size + 1);
    if (page_cache_read(python->memory, bytes + python->layout.bytes_data, lines, size)) {
        code->lines = lines;
        code->lines_size = size;
    }
}

const struct python_code *python_code_at(struct python *python, uint64_t address)
{
    const struct python_layout *layout = &python->layout;
    struct python_code *code = address_table_get(&python->codes, address);
    if (code || !python_is(python, address, PYTHON_CODE))
        return code;
    const char *function = python_string(python, python_word(python, address, layout->code_name));
    const char *file = python_string(python, python_word(python, address, layout->code_file));
    if (!function || !file)
        return NULL;
    code = arena_alloc(&python->scratch, sizeof *code);
    *code = (struct python_code){
        function, file,
        python_field(python, address, layout->code_flags, sizeof(uint32_t)) & CO_COROUTINE,
        python_field(python, address, layout->code_first_line, sizeof(uint32_t))};
    read_lines(python, python_word(python, address, layout->code_lines), code);
    address_table_put(&python->codes, address, code);
    return code;
}

/* To 3.9: pairs of steps, in bytes and in lines, to where a line starts. */
static int64_t line_by_starts(const struct python_code *code, uint64_t unit)
{
    int64_t line = code->first_line;
    uint64_t start = 0;
    for (size_t i = 0; i + 1 < code->lines_size; i += 2) {
        start += code->lines[i];
        if (start > unit * 2)
            break;
        line += (int8_t)code->lines[i + 1];
    }
    return line;
}

/* 3.10: pairs of a range's size and the step to its line. */
static int64_t line_by_ranges(const struct python_code *code, uint64_t unit)
{
    int64_t line = code->first_line;
    uint64_t end = 0;
    for (size_t i = 0; i + 1 < code->lines_size; i += 2) {
        bool has_line = (int8_t)code->lines[i + 1] != INT8_MIN;
        line += has_line ? (int8_t)code->lines[i + 1] : 0;
        end += code->lines[i];
        if (end > unit * 2)
            return has_line ? line : 0;
    }
    return 0;
}

static int64_t signed_varint(const struct python_code *code, size_t at)
{
    int64_t value = 0;
    for (int shift = 0; at < code->lines_size && shift < 32; at++, shift += 6) {
        value |= (int64_t)(code->lines[at] & 0x3f) << shift;
        if (!(code->lines[at] & 0x40))
            break;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

static int64_t line_by_locations(const struct python_code *code, uint64_t unit)
{
    int64_t line = code->first_line;
    uint64_t end = 0;
    for (size_t i = 0; i < code->lines_size; i++) {
        if (!(code->lines[i] & ENTRY_START))
            continue;
        int kind = code->lines[i] >> 3 & 0xf;
        if (kind == ENTRY_NO_COLUMNS || kind == ENTRY_LONG)
            line += signed_varint(code, i + 1);
        else if (kind > ENTRY_SAME_LINE && kind < ENTRY_NO_COLUMNS)
            line += kind - ENTRY_SAME_LINE;
        end += (code->lines[i] & 7) + 1;
        if (end > unit)
            return kind == ENTRY_NO_LINE ? 0 : line;
    }
    return 0;
}

uint32_t python_code_line(struct python *python, const struct python_code *code, uint64_t unit)
{
    if (!code->lines || !python_spend(python, code->lines_size / BYTES_DECODED_PER_STEP))
        return 0;
    int64_t line;
    if (python->layout.minor < 10)
        line = line_by_starts(code, unit);
    else if (python->layout.minor == 10)
        line = line_by_ranges(code, unit);
    else
        line = line_by_locations(code, unit);
    return line > 0 && line <= INT32_MAX ? line : 0;
}
