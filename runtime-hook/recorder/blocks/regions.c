#include "runtime-hook/recorder/blocks/regions.h"

#include <stddef.h>

#include "runtime-hook/recorder/base/arena.h"

enum {
    ZONE_BITS = WIRE_REGION_BITS + 12,
    DIRECTORY_BITS = 13,
    DIRECTORY_PROBES = 64,
    ORDER_MIN = 3,
    /* A small table is kept, or a loop that fills and empties a region would rebuild it often. */
    ORDER_KEPT = 6
};

_Static_assert(WIRE_ZONE_REGIONS == 1 << (ZONE_BITS - WIRE_REGION_BITS), "a zone's size");

static _Atomic(struct wire_zone *) directory[1 << DIRECTORY_BITS];

struct table {
    _Atomic uint64_t *entries;
    unsigned order;
    uint32_t mask;
};

/* The reader's list has it before any block can. */
OUT_OF_LINE static struct wire_zone *create_zone(_Atomic(struct wire_zone *) *place, uint64_t start)
{
    struct wire_zone *zone = arena_take(sizeof *zone), *other = NULL;
    if (!zone)
        return NULL;
    zone->start = start;
    zone->next = published.zones;
    while (!atomic_compare_exchange_weak(&published.zones, &zone->next, (uintptr_t)zone))
        continue;
    return atomic_compare_exchange_strong(place, &other, zone) ? zone : other;
}

INLINE struct wire_region *look_up(uintptr_t address, bool creates)
{
    uint64_t number = address >> ZONE_BITS, home = spread(number, DIRECTORY_BITS);
    for (unsigned probe = 0; probe < DIRECTORY_PROBES; probe++) {
        _Atomic(struct wire_zone *) *place = &directory[(home + probe) % (1 << DIRECTORY_BITS)];
        struct wire_zone *zone = ACQUIRE(place);
        if (UNLIKELY(!zone) && !(creates && (zone = create_zone(place, number << ZONE_BITS))))
            return NULL;
        if (zone->start == number << ZONE_BITS)
            return &zone->regions[(address >> WIRE_REGION_BITS) % WIRE_ZONE_REGIONS];
    }
    return NULL;
}

struct wire_region *regions_find(uintptr_t address)
{
    return look_up(address, false);
}

struct wire_region *regions_find_or_create(uintptr_t address)
{
    return look_up(address, true);
}

INLINE struct table table_of(const struct wire_region *region)
{
    uint64_t table = ACQUIRE(&region->table);
    unsigned order = wire_table_order(table);
    return (struct table){(_Atomic uint64_t *)wire_table_address(table), order, (1U << order) - 1};
}

/* One multiplication alone would bunch up the blocks of some sizes. */
INLINE uint32_t home_of(struct table table, uint32_t offset)
{
    uint32_t mixed = offset * 0x9e3779b1U;
    return (mixed ^ mixed >> 15) * 0x85ebca6bU >> (32 - table.order);
}

/* The entry with this offset, or else the free one where it belongs. NULL if there is neither. */
INLINE _Atomic uint64_t *probe(struct table table, uint32_t offset)
{
    uint32_t home = home_of(table, offset);
    for (uint32_t i = 0; i <= table.mask; i++) {
        _Atomic uint64_t *place = &table.entries[(home + i) & table.mask];
        uint64_t entry = PEEK(place);
        if (!entry || wire_block_offset(entry) == offset)
            return place;
    }
    return NULL;
}

_Atomic uint64_t *region_entry(const struct wire_region *region, uintptr_t address)
{
    struct table table = table_of(region);
    _Atomic uint64_t *place = table.entries ? probe(table, wire_block_offset(address)) : NULL;
    return place && PEEK(place) ? place : NULL;
}

static void *take_table(struct spare_tables *spares, unsigned order)
{
    void **table = spares->first[order];
    if (!table)
        return arena_take(sizeof(uint64_t) << order);
    spares->first[order] = *table;
    atomic_thread_fence(memory_order_release);
    return __builtin_memset(table, 0, sizeof(uint64_t) << order);
}

OUT_OF_LINE static void resize(struct wire_region *region, struct spare_tables *spares,
                               unsigned order)
{
    struct table old = table_of(region);
    struct table new = {take_table(spares, order), order, (1U << order) - 1};
    if (!new.entries)
        return;
    for (uint32_t i = 0; old.entries && i <= old.mask; i++) {
        uint64_t entry = PEEK(&old.entries[i]);
        if (entry)
            PUBLISH(probe(new, wire_block_offset(entry)), entry);
    }
    PUBLISH(&region->table, (uintptr_t) new.entries | order);
    if (!old.entries)
        return;
    PUBLISH(old.entries, (uintptr_t)spares->first[old.order]);
    atomic_thread_fence(memory_order_release);
    spares->first[old.order] = (void *)old.entries;
}

/* Each later entry of the run is copied into the gap before its own place is given up. */
INLINE void close_gap(struct wire_region *region, struct table table, uint32_t gap)
{
    for (uint32_t next = (gap + 1) & table.mask;; next = (next + 1) & table.mask) {
        uint64_t entry = PEEK(&table.entries[next]);
        if (!entry)
            break;
        uint32_t home = home_of(table, wire_block_offset(entry));
        if (((next - home) & table.mask) >= ((next - gap) & table.mask)) {
            PUBLISH(&table.entries[gap], entry);
            gap = next;
        }
    }
    PUBLISH(&table.entries[gap], 0);
    region->count--;
}

/* Two that large would overlap, so an earlier one is gone, though its realloc may not be over. */
OUT_OF_LINE static void make_room_for_large(struct wire_region *region, uint32_t offset,
                                            uint64_t size)
{
    uint32_t *large_offset = &region->reserved[0];
    _Atomic uint64_t *earlier = region_entry(region, *large_offset);
    struct table table = table_of(region);
    if (earlier && *large_offset != offset &&
        wire_block_size(*earlier, WIRE_BLOCK_LARGE) == WIRE_BLOCK_LARGE)
        close_gap(region, table, earlier - table.entries);
    atomic_thread_fence(memory_order_release);
    *large_offset = offset;
    region->large_size = size;
}

bool region_put(struct wire_region *region, struct spare_tables *spares, uintptr_t address,
                uint64_t size, uint32_t stack)
{
    uint32_t offset = wire_block_offset(address);
    struct table table = table_of(region);
    if (UNLIKELY(region->count >= table.mask * 5 / 8)) {
        if (table.order < WIRE_TABLE_ORDER_MAX)
            resize(region, spares, table.entries ? table.order + 1 : ORDER_MIN);
        table = table_of(region);
        /* A free entry must be left, to end each run. */
        if (region->count >= table.mask && !region_entry(region, address))
            return false;
    }
    if (UNLIKELY(size >= WIRE_BLOCK_LARGE)) {
        make_room_for_large(region, offset, size);
        size = WIRE_BLOCK_LARGE;
    }
    _Atomic uint64_t *place = probe(table, offset);
    if (!place)
        return false;
    region->count += !PEEK(place);
    PUBLISH(place, WIRE_BLOCK_USED | (uint64_t)stack << WIRE_BLOCK_STACK_SHIFT |
                       size << WIRE_BLOCK_SIZE_SHIFT | offset);
    return true;
}

void region_remove(struct wire_region *region, struct spare_tables *spares, _Atomic uint64_t *entry)
{
    struct table table = table_of(region);
    close_gap(region, table, entry - table.entries);
    if (UNLIKELY(region->count < table.mask / 64) && table.order > ORDER_KEPT)
        resize(region, spares, table.order - 3);
}

void region_remove_between(struct wire_region *region, uint32_t first, uint32_t last)
{
    struct table table = table_of(region);
    for (uint32_t i = 0; table.entries && i <= table.mask; i++) {
        while (table.entries[i] && wire_block_offset(table.entries[i]) - first <= last - first)
            close_gap(region, table, i);
    }
}

void region_repair(struct wire_region *region)
{
    struct table table = table_of(region);
    uint32_t count = 0;
    for (uint32_t i = 0; table.entries && i <= table.mask; i++) {
        uint64_t entry = table.entries[i];
        if (entry && probe(table, wire_block_offset(entry)) != &table.entries[i])
            close_gap(region, table, i);
    }
    for (uint32_t i = 0; table.entries && i <= table.mask; i++)
        count += table.entries[i] != 0;
    region->count = count;
}
