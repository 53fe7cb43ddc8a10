#include "backtracer/symbols/variables/value.h"

bool value_read(const struct value *value, const struct value_context *context, uint64_t offset,
                void *into, size_t size)
{
    if (value->is_in_memory)
        return page_cache_read(context->memory, value->address + offset, into, size);
    if (offset > value->size || size > value->size - offset)
        return false;
    for (size_t i = 0; i < size; i++) {
        if (value->known[offset + i] != UINT8_MAX)
            return false;
        ((uint8_t *)into)[i] = value->bytes[offset + i];
    }
    return true;
}
