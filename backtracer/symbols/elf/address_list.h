/*
 * The addresses to look up in one image, as its file numbers them, in ascending order.
 *
 * Every table is read once, and each of its entries asks this list which addresses it holds.
 * Results are kept in arrays parallel to the list.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct address_list {
    const uint64_t *at;
    size_t count;
};

/* The indices from `first` up to, but without, `end`. */
struct address_span {
    size_t first, end;
};

/* The addresses from `start` up to, but without, `end`. */
static inline struct address_span address_list_within(const struct address_list *list,
                                                      uint64_t start, uint64_t end)
{
    size_t low = 0;
    for (size_t high = list->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (list->at[middle] < start)
            low = middle + 1;
        else
            high = middle;
    }
    struct address_span span = {low, low};
    while (span.end < list->count && list->at[span.end] < end)
        span.end++;
    return span;
}
