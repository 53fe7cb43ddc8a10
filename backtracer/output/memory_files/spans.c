#include "backtracer/output/memory_files/spans.h"

#include "backtracer/base/alloc.h"

void spans_deinit(struct spans *spans)
{
    free(spans->all);
}

void spans_add(struct spans *spans, uint64_t start, uint64_t end)
{
    if (start >= end)
        return;
    struct span *last = spans->count ? &spans->all[spans->count - 1] : NULL;
    if (last && start >= last->address && start <= span_end(*last)) {
        last->size = MAX(last->size, end - last->address);
        return;
    }
    spans->all = alloc_grow(spans->all, &spans->capacity, spans->count + 1, sizeof *spans->all);
    spans->all[spans->count++] = (struct span){start, end - start};
}

static int compare(const void *left, const void *right)
{
    return COMPARE(((const struct span *)left)->address, ((const struct span *)right)->address);
}

void spans_merge(struct spans *spans)
{
    size_t count = spans->count;
    if (count)
        qsort(spans->all, count, sizeof *spans->all, compare);
    spans->count = 0;
    for (size_t i = 0; i < count; i++)
        spans_add(spans, spans->all[i].address, span_end(spans->all[i]));
}

size_t spans_search(const struct spans *spans, uint64_t address)
{
    size_t low = 0;
    for (size_t high = spans->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (span_end(spans->all[middle]) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool spans_hold(const struct spans *spans, uint64_t address)
{
    size_t index = spans_search(spans, address);
    return index < spans->count && spans->all[index].address <= address;
}

void spans_add_missing(struct spans *into, const struct spans *spans, uint64_t start, uint64_t end)
{
    for (size_t i = spans_search(spans, start); i < spans->count && start < end; i++) {
        spans_add(into, start, MIN(end, spans->all[i].address));
        start = span_end(spans->all[i]);
    }
    spans_add(into, start, end);
}
