#include "backtracer/target/allocations/live_blocks.h"

#include <limits.h>
#include <stddef.h>

#include "backtracer/base/alloc.h"
#include "protocol/allocations.h"

enum {
    ZONES_MAX = 1 << 14, /* they span 4 TiB */
    REGION_SIZE = 1 << WIRE_REGION_BITS,
    ZONE_SIZE = WIRE_ZONE_REGIONS * REGION_SIZE,
    TABLE_ENTRIES_MAX = 1 << WIRE_TABLE_ORDER_MAX,
};

struct zone {
    uint64_t start;
    uint64_t address;
};

struct listing {
    struct target *target;
    live_block_taker *take;
    void *argument;
    bool is_damaged, has_ended;

    struct zone zones[ZONES_MAX];
    size_t zone_count;
    struct wire_region regions[WIRE_ZONE_REGIONS]; /* of the present zone */
    uint64_t tables[TABLE_ENTRIES_MAX];            /* of several regions, end to end */
    uint64_t half_sorted[TABLE_ENTRIES_MAX];
    struct live_block blocks[REGION_SIZE];
};

static int compare_zones(const void *left, const void *right)
{
    const struct zone *one = left, *other = right; /* of two with one start, one is empty */
    return one->start != other->start ? COMPARE(one->start, other->start)
                                      : COMPARE(one->address, other->address);
}

static void find_zones(struct listing *listing, uint64_t address)
{
    while (address && listing->zone_count < ZONES_MAX) {
        uint64_t head[2]; /* next, start */
        if (!target_read(listing->target, address, head, sizeof head) || head[1] % ZONE_SIZE)
            break;
        listing->zones[listing->zone_count++] = (struct zone){head[1], address};
        address = head[0];
    }
    listing->is_damaged |= address != 0;
    qsort(listing->zones, listing->zone_count, sizeof *listing->zones, compare_zones);
}

/* One round of a radix sort. */
static void sort_by_byte(const uint64_t *from, uint64_t *to, size_t count, unsigned shift)
{
    uint32_t places[UINT8_MAX + 2] = {0};
    for (size_t i = 0; i < count; i++)
        places[(from[i] >> shift & UINT8_MAX) + 1]++;
    for (size_t i = 1; i <= UINT8_MAX; i++)
        places[i] += places[i - 1];
    for (size_t i = 0; i < count; i++)
        to[places[from[i] >> shift & UINT8_MAX]++] = from[i];
}

static size_t entry_count(const struct wire_region *region)
{
    return region->table ? (size_t)1 << wire_table_order(region->table) : 0;
}

static void list_table(struct listing *listing, uint64_t start, const struct wire_region *region,
                       uint64_t *entries)
{
    size_t used = 0, count = 0;
    for (size_t i = 0, end = entry_count(region); i < end; i++) {
        entries[used] = entries[i];
        used += (entries[i] & WIRE_BLOCK_USED) != 0;
    }
    sort_by_byte(entries, listing->half_sorted, used, 0);
    sort_by_byte(listing->half_sorted, entries, used, CHAR_BIT);
    for (size_t i = 0; i < used; i++) {
        struct live_block block = {
            start + wire_block_offset(entries[i]), wire_block_size(entries[i], region->large_size),
            wire_block_stack(entries[i]), (entries[i] & WIRE_BLOCK_RESIZING) != 0};
        /* An entry that is being moved stands twice. */
        if (!count || listing->blocks[count - 1].address != block.address)
            listing->blocks[count++] = block;
    }
    listing->has_ended = count && !listing->take(listing->argument, listing->blocks, count);
}

/* Fetches the tables of as many regions as one round trip allows. Returns the next region. */
static size_t list_some(struct listing *listing, uint64_t zone_start, size_t first, size_t end)
{
    struct memory_read reads[MEMORY_BATCH_MAX];
    size_t owners[MEMORY_BATCH_MAX], count = 0, filled = 0, next = first;
    for (; next < end; next++) {
        const struct wire_region *region = &listing->regions[next];
        if (wire_table_order(region->table) > WIRE_TABLE_ORDER_MAX) {
            listing->is_damaged = true;
            continue;
        }
        size_t size = entry_count(region) * sizeof *listing->tables;
        if (filled + size > sizeof listing->tables ||
            count + howmany(size, MEMORY_READ_MAX) > MEMORY_BATCH_MAX)
            break;
        for (size_t at = 0; at < size; at += MEMORY_READ_MAX, count++) {
            owners[count] = next;
            reads[count] = (struct memory_read){wire_table_address(region->table) + at,
                                                MIN(size - at, MEMORY_READ_MAX),
                                                (char *)listing->tables + filled + at};
        }
        filled += size;
    }
    if (count)
        listing->target->ops->read(listing->target, reads, count);
    for (size_t i = 0; i < count && !listing->has_ended;) {
        size_t owner = owners[i];
        uint64_t *entries = reads[i].into;
        bool is_whole = true;
        for (; i < count && owners[i] == owner; i++)
            is_whole &= reads[i].succeeded;
        listing->is_damaged |= !is_whole;
        if (is_whole)
            list_table(listing, zone_start + owner * REGION_SIZE, &listing->regions[owner],
                       entries);
    }
    return next;
}

static bool read_zone(struct listing *listing, size_t index)
{
    const struct zone *zone = &listing->zones[index];
    bool is_read = !(index && zone[-1].address == zone->address) &&
                   target_read(listing->target, zone->address + offsetof(struct wire_zone, regions),
                               listing->regions, sizeof listing->regions);
    listing->is_damaged |= !is_read;
    return is_read;
}

/* Most of it is never touched. */
static struct listing *listing_create(const struct recording *recording, live_block_taker *take,
                                      void *argument)
{
    struct listing *listing = alloc_zeroed(1, sizeof *listing);
    listing->target = recording->process->target;
    listing->take = take;
    listing->argument = argument;
    find_zones(listing, recording->header->zones);
    return listing;
}

bool live_blocks_list(const struct recording *recording, live_block_taker *take, void *argument)
{
    AUTO_FREE struct listing *listing = listing_create(recording, take, argument);
    for (size_t i = 0; i < listing->zone_count && !listing->has_ended; i++) {
        if (!read_zone(listing, i))
            continue;
        for (size_t next = 0; next < WIRE_ZONE_REGIONS && !listing->has_ended;)
            next = list_some(listing, listing->zones[i].start, next, WIRE_ZONE_REGIONS);
    }
    return !listing->is_damaged;
}

struct holder_search {
    uint64_t address;
    bool is_found;
    bool has_passed; /* one that starts at or below the address, and ends before it */
};

static bool look_for_holder(void *argument, const struct live_block *blocks, size_t count)
{
    struct holder_search *search = argument;
    for (size_t i = 0; i < count && blocks[i].address <= search->address; i++) {
        search->is_found |= search->address - blocks[i].address < MAX(blocks[i].size, 1);
        search->has_passed = true;
    }
    return !search->has_passed;
}

/* Blocks do not overlap, so only the last that starts at or below the address can hold it. */
bool live_blocks_may_hold(const struct recording *recording, uint64_t address)
{
    struct holder_search search = {address};
    AUTO_FREE struct listing *listing = listing_create(recording, look_for_holder, &search);
    for (size_t i = listing->zone_count; i-- > 0 && !listing->has_ended && !listing->is_damaged;) {
        uint64_t start = listing->zones[i].start;
        if (start > address || !read_zone(listing, i))
            continue;
        size_t end = MIN((address - start) / REGION_SIZE + 1, WIRE_ZONE_REGIONS);
        for (; end && !listing->has_ended; end--)
            list_some(listing, start, end - 1, end);
    }
    return search.is_found || listing->is_damaged;
}
