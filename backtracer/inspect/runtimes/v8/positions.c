#include "backtracer/inspect/runtimes/v8/positions.h"

enum {
    /* The first bytecodes are prefixes: Wide and ExtraWide, then a debugger's forms of them. */
    PREFIX_COUNT = 4
};

struct v8_position v8_position_unpack(uint64_t packed)
{
    if (packed & 1) /* a line of V8's own source */
        return (struct v8_position){V8_NO_POSITION, V8_NOT_INLINED};
    return (struct v8_position){(int64_t)(packed >> 1 & 0x3fffffff) - 1,
                                (int32_t)(packed >> 31 & 0xffff) - 1};
}

struct v8_position v8_position_at(struct v8_heap *heap, uint64_t table, int64_t offset)
{
    struct reader entries = v8_bytes(heap, table);
    int64_t at = V8_FUNCTION_ENTRY;
    uint64_t packed = 0;
    while (entries.left) {
        /* Its low bits say whether this is a statement. */
        uint32_t step = reader_uleb128(&entries);
        at += step >> (heap->layout->release->has_flagged_positions ? 2 : 1);
        if (at > offset)
            break;
        uint64_t zigzag = reader_uleb128(&entries);
        packed += zigzag >> 1 ^ -(zigzag & 1);
    }
    return v8_position_unpack(entries.failed ? 0 : packed);
}

int64_t v8_position_in_bytecode(struct v8_heap *heap, uint64_t bytecode, int64_t offset)
{
    if (offset < V8_FUNCTION_ENTRY || offset >= v8_length(heap, bytecode))
        return V8_NO_POSITION;
    uint64_t table = v8_field(heap, bytecode, heap->layout->release->bytecode_positions);
    return v8_position_at(heap, table, offset).in_script;
}

static void skip_bytecode(const struct v8_tables *tables, struct reader *bytecodes)
{
    size_t code = reader_number(bytecodes, 1), scale = 0;
    if (code < PREFIX_COUNT) {
        scale = 1 + code % 2;
        code = reader_number(bytecodes, 1);
    }
    if (code < tables->bytecode_count)
        reader_take(bytecodes, tables->bytecode_sizes[scale * tables->bytecode_count + code] - 1U);
    else
        reader_fail(bytecodes);
}

/* The table has the size of the prologue, and then that of each bytecode's machine code. */
int64_t v8_position_in_baseline(struct v8_heap *heap, uint64_t bytecode, uint64_t table,
                                uint64_t return_offset)
{
    struct reader sizes = v8_bytes(heap, table), bytecodes = v8_bytes(heap, bytecode);
    size_t length = bytecodes.left;
    uint64_t end = reader_uleb128(&sizes);
    int64_t offset = V8_FUNCTION_ENTRY;
    while (sizes.left && bytecodes.left) {
        if (end < return_offset)
            offset = (int64_t)(length - bytecodes.left);
        end += reader_uleb128(&sizes);
        skip_bytecode(heap->layout->release->tables, &bytecodes);
    }
    /* They end together only if our sizes of bytecodes are this build's. */
    if (sizes.left || sizes.failed || bytecodes.left || bytecodes.failed || end < return_offset)
        return V8_NO_POSITION;
    return v8_position_in_bytecode(heap, bytecode, offset);
}
