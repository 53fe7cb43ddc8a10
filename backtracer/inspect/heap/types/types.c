#include "backtracer/inspect/heap/types/types.h"

void heap_types_infer(struct heap *heap, struct deadline deadline)
{
}

void heap_typing_destroy(struct heap_typing *typing)
{
}

struct heap_field heap_types_field(const struct heap *heap, uint32_t from, uint32_t edge)
{
    return (struct heap_field){0};
}
