#include "backtracer/inspect/cause/loaded_code.h"

#include "backtracer/symbols/dataflow/switches.h"
#include "backtracer/unwind/memory_cfi.h"

struct loaded_image {
    struct page_cache *memory;
    uint64_t bias;
};

static bool read_constant(const void *source, uint64_t address, void *into, size_t size)
{
    const struct loaded_image *image = source;
    return page_cache_read(image->memory, image->bias + address, into, size);
}

bool loaded_code_decode(struct process *process, uint64_t address, size_t size_max,
                        struct code *code, struct arena *arena)
{
    const struct image *image = process_image_at(process, address);
    uint64_t start, end;
    if (!image || !memory_cfi_find_function(process, address, &start, &end) ||
        end - start > size_max)
        return false;
    uint8_t *bytes = arena_alloc(arena, end - start);
    struct code_range range = {start - image->bias, reader_over(bytes, end - start)};
    if (!page_cache_read(process->memory, start, bytes, end - start) ||
        !code_decode(code, &range, 1, arena))
        return false;
    switches_link(code, read_constant, &(struct loaded_image){process->memory, image->bias}, arena);
    return true;
}
