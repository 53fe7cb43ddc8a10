/*
 * The table of each region: open addressing, with linear probing. It grows and shrinks by itself,
 * so no change takes long, and neighbouring blocks share cache lines.
 *
 * Whoever changes a region holds its shard's lock. The stores are in an order that leaves every
 * live block in the table at every instruction, for a reader and for the child of a fork.
 */
#pragma once

#include <stdbool.h>

#include "runtime-hook/recorder/base/published.h"

/* Tables that are not in use, by order. The first word of each leads to the next. */
struct spare_tables {
    void *first[WIRE_TABLE_ORDER_MAX + 1];
};

/* NULL if its zone has had no block. It takes no lock. */
struct wire_region *regions_find(uintptr_t address);

/* NULL if there is no room. */
struct wire_region *regions_find_or_create(uintptr_t address);

/* The entry of the block at `address`, or NULL. Without the lock, the answer is only a hint. */
_Atomic uint64_t *region_entry(const struct wire_region *region, uintptr_t address);

/* It takes the place of any block at that address. False if there is no room. */
bool region_put(struct wire_region *region, struct spare_tables *spares, uintptr_t address,
                uint64_t size, uint32_t stack);

void region_remove(struct wire_region *region, struct spare_tables *spares,
                   _Atomic uint64_t *entry);

/* Removes the blocks that start at these offsets, or between them. */
void region_remove_between(struct wire_region *region, uint32_t first, uint32_t last);

/* After a change that was cut off. */
void region_repair(struct wire_region *region);
