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
    /* With no branch on the addresses: tables come in an order that a CPU cannot predict. */
    size_t low = 0;
    for (size_t left = list->count; left; left /= 2)
        low += (left - left / 2) & -(size_t)(list->at[low + left / 2] < start);
    struct address_span span = {low, low};
    while (span.end < list->count && list->at[span.end] < end)
        span.end++;
    return span;
}
