/* The few heaviest of many things, heaviest first. A zeroed ranking is empty and ready. */
#pragma once

#include "backtracer/inspect/heap/analysis.h"

enum {
    RANKING_SIZE = 12
};

struct ranked {
    uint64_t bytes; /* its weight */
    uint32_t node;
    uint32_t objects;
    uint32_t members;
    uint32_t group; /* the class or site, if it stands for one */
};

struct ranking {
    struct ranked entries[RANKING_SIZE];
    size_t count;
};

/* Among equals, the earlier stays ahead. */
static inline void ranking_offer(struct ranking *ranking, struct ranked entry)
{
    size_t at = ranking->count;
    ranking->count += ranking->count < RANKING_SIZE;
    for (; at > 0 && ranking->entries[at - 1].bytes < entry.bytes; at--) {
        if (at < RANKING_SIZE)
            ranking->entries[at] = ranking->entries[at - 1];
    }
    if (at < RANKING_SIZE)
        ranking->entries[at] = entry;
}

/*
 * The nodes that keep the most bytes alive, each with something of its own to say. The inside of a
 * list or a tree, and the many like items of a container, would otherwise fill the ranking.
 */
struct ranking ranking_of_retainers(const struct analysis *analysis, uint64_t heap_bytes);
