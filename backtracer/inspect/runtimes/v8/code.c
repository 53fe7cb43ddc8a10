#include "backtracer/inspect/runtimes/v8/code.h"

enum {
    CODE_ALIGNMENT = 16, /* of the header, which is padded less than its instructions */
    CODE_SIZE_MAX = 4 << 20,
    BUILTINS_SIZE_MIN = 512 << 10, /* twice a page of the heap */
    CODE_KIND_MASK = 15,
    INSTRUCTIONS_CODE = 8,
    HEADER_MAX = 128,
};

/* False unless `header` begins an object with instructions. */
static bool read_header(const struct v8_heap *heap, uint64_t header, struct v8_code *code)
{
    const struct v8_layout *layout = heap->layout;
    const struct v8_release *release = layout->release;
    uint64_t object = header + V8_TAG;
    /* Most words of machine code fail this, at no cost. */
    uint64_t map = v8_field(heap, object, 0);
    if (map % V8_WORD != V8_TAG || !memory_map_find(&heap->process->map, map))
        return false;
    uint64_t start = header + layout->code_header_size;
    if (release->code_start) {
        if (v8_type(heap, object) != layout->type.instructions)
            return false;
        object = v8_field(heap, object, INSTRUCTIONS_CODE);
        start = v8_field(heap, object, release->code_start);
    }
    if (v8_type(heap, object) != layout->type.code || start - header > HEADER_MAX)
        return false;
    /* The three compilers' kinds are in this order, after all others. */
    int64_t kind = v8_field32(heap, object, release->code_flags) & CODE_KIND_MASK;
    int64_t tier = kind - layout->baseline_kind + V8_TIER_SPARKPLUG;
    *code = (struct v8_code){MIN(MAX(tier, V8_TIER_NONE), V8_TIER_UNKNOWN), object, start,
                             v8_field32(heap, object, release->code_size)};
    return true;
}

/* The function's own pointer will not do: it may have newer code than its frame runs. */
static struct v8_code search_back(struct v8_heap *heap, uint64_t address)
{
    const struct v8_code builtin = {V8_TIER_NONE}, unknown = {V8_TIER_UNKNOWN};
    const struct mapping *mapping = memory_map_find(&heap->process->map, address);
    if (!mapping)
        return unknown;
    if (mapping->inode)
        return builtin;
    uint64_t header = address - address % CODE_ALIGNMENT;
    uint64_t searched = heap->builtins.address == mapping->start ? heap->builtins.size : 0;
    for (; header >= mapping->start + searched; header -= CODE_ALIGNMENT) {
        struct v8_code code;
        if (address - header > CODE_SIZE_MAX || !v8_spend(heap, CODE_ALIGNMENT))
            return unknown;
        if (read_header(heap, header, &code))
            return address - code.start < code.size ? code : unknown;
    }
    /* V8 may copy its builtins to a mapping of their own, near the code that calls them. */
    if (mapping->end - mapping->start < BUILTINS_SIZE_MIN)
        return unknown;
    heap->builtins = (struct span){mapping->start, MAX(searched, address - mapping->start)};
    return builtin;
}

const struct v8_code *v8_code_at(struct v8_heap *heap, uint64_t address)
{
    struct v8_code *code = address_table_get(&heap->code, address);
    if (!code) {
        code = arena_alloc(&heap->scratch, sizeof *code);
        *code = search_back(heap, address);
        address_table_put(&heap->code, address, code);
    }
    return code;
}
