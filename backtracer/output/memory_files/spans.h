/* A set of addresses, as spans. Zeroed, it is empty. */
#pragma once

#include "backtracer/target/memory/memory_map.h"

struct spans {
    struct span *all;
    size_t count, capacity;
};

static inline uint64_t span_end(struct span span)
{
    return span.address + span.size;
}

void spans_deinit(struct spans *spans);

/* Joins it to the last one, if it goes on from there. */
void spans_add(struct spans *spans, uint64_t start, uint64_t end);

/* Sorts them, and joins those that touch. The functions below need that. */
void spans_merge(struct spans *spans);

/* The index of the first that ends after `address`: `count` if there is none. */
size_t spans_search(const struct spans *spans, uint64_t address);

bool spans_hold(const struct spans *spans, uint64_t address);

/* Adds to `into` what `spans` lack of the addresses from `start` to `end`. */
void spans_add_missing(struct spans *into, const struct spans *spans, uint64_t start, uint64_t end);
