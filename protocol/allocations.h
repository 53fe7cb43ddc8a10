/*
 * What the allocation recorder keeps in a program's memory. It exports a wire_allocations under
 * WIRE_ALLOCATIONS_SYMBOL. The rules of crash_context.h for change apply.
 *
 * The address space is cut into regions of 64 KiB. Each has a table of the live blocks that start
 * in it, in no order that a reader need know. A zone holds 4096 neighbouring regions.
 *
 * A thread may be stopped at any instruction, so whatever is new is written out of sight and then
 * published by one store. A reader takes no lock, and has two cases to allow for:
 *  - An entry that is being moved stands twice in its table.
 *  - A block that is WIRE_BLOCK_RESIZING may have been released already. It may be unmapped, or
 *    overlap another block, and then it is the one to drop.
 */
#pragma once

#include <stdint.h>

#define WIRE_ALLOCATIONS_SYMBOL "__inquest_allocations"
#define WIRE_ALLOCATIONS_MAGIC UINT64_C(0x434f4c4c41514e49) /* "INQALLOC" */

enum {
    WIRE_ALLOCATIONS_VERSION = 1,
    WIRE_REGION_BITS = 16,
    WIRE_ZONE_REGIONS = 4096,
    WIRE_TABLE_ORDER_MAX = 17,
    WIRE_STACK_FRAMES = 32,
    WIRE_STACK_PAGE = 4096,
    WIRE_STACK_PAGES = 256,
    WIRE_FREE_RINGS = 128,
    WIRE_RING_FREES = 512,
    WIRE_RECORDER_MAPPINGS = 256,
    WIRE_ALLOCATOR_RANGES = 4096,
};

/*
 * An entry of a table is a uint64_t, which is 0 if unused. From the lowest bit, it has: 16 bits of
 * offset in the region, 17 of requested size, 29 of stack number, and the two flags.
 */
enum {
    WIRE_BLOCK_SIZE_SHIFT = 16,
    WIRE_BLOCK_STACK_SHIFT = 33,
    WIRE_BLOCK_LARGE = 0x1ffff, /* as a size: see large_size. Only one such starts in a region */
};
#define WIRE_BLOCK_RESIZING (UINT64_C(1) << 62) /* a thread has passed it to realloc */
#define WIRE_BLOCK_USED (UINT64_C(1) << 63)

static inline uint32_t wire_block_offset(uint64_t entry)
{
    return entry & 0xffff;
}

/* It may be 0. */
static inline uint64_t wire_block_size(uint64_t entry, uint64_t large_size)
{
    uint64_t size = entry >> WIRE_BLOCK_SIZE_SHIFT & WIRE_BLOCK_LARGE;
    return size == WIRE_BLOCK_LARGE ? large_size : size;
}

/* 0 if there was no room for its stack. */
static inline uint32_t wire_block_stack(uint64_t entry)
{
    return entry >> WIRE_BLOCK_STACK_SHIFT & 0x1fffffff;
}

struct wire_region {
    /* 0, or the address of 2^order entries, with the order in its low 6 bits. */
    _Atomic uint64_t table;
    uint64_t large_size;
    uint32_t count; /* of entries, give or take the one that is changing */
    uint32_t reserved[3];
};

static inline uint64_t wire_table_address(uint64_t table)
{
    return table & ~UINT64_C(63);
}

static inline unsigned wire_table_order(uint64_t table)
{
    return table & 63;
}

struct wire_zone {
    uint64_t next;  /* the list is in no order, and ends in 0 */
    uint64_t start; /* the address at which regions[0] starts */
    uint64_t reserved[6];
    struct wire_region regions[WIRE_ZONE_REGIONS];
};

/* Only frame_count frames are there to be read. Two numbers may have equal stacks. */
struct wire_stack {
    uint64_t reserved[2];
    uint16_t frame_count;
    uint16_t is_cut;           /* there were more callers, or the walk could not find them */
    _Atomic uint32_t unloaded; /* bit N: frames[N] had no library or lost it: do not name it */
    uint32_t interrupted;      /* bit N: frames[N] is where a signal came, and no return address */
    uint32_t number;           /* the lowest, if several lead to it */
    uint64_t frames[]; /* return addresses, from the caller of malloc or operator new outwards */
};

/* A realloc that moves a block frees it too. */
struct wire_free {
    _Atomic uint64_t address; /* 0 if unused, or while it is written */
    uint64_t size;
    uint32_t allocated_at; /* stack numbers */
    uint32_t freed_at;
    int32_t tid;
    uint32_t reserved;
};

/*
 * All frees of blocks that start in one region go to one ring, so the latest free of an address is
 * never forgotten before an earlier one. Nothing orders the frees of different rings.
 */
struct wire_free_ring {
    _Atomic uint64_t count; /* the latest is frees[(count - 1) % WIRE_RING_FREES] */
    uint64_t reserved[7];
    struct wire_free frees[WIRE_RING_FREES];
};

/* The last free or realloc of a pointer that was not live. It is passed on to the allocator. */
struct wire_bad_free {
    _Atomic uint64_t address; /* 0 if there was none, or while it is written */
    uint32_t freed_at;
    int32_t tid;
    _Atomic uint32_t has_returned; /* 0 while that thread is still inside the allocator */
    uint32_t reserved[3];
    struct wire_free earlier; /* the latest free of that address; all 0 if none is remembered */
};

enum wire_recorder_state {
    WIRE_RECORDER_STARTING = 0,
    WIRE_RECORDER_RECORDING = 1,
    /* The program's malloc is not the recorder's, so the tables say nothing of its heap: */
    WIRE_RECORDER_MALLOC_IN_PROGRAM = 2, /* the executable defines one */
    WIRE_RECORDER_MALLOC_IN_LIBRARY = 3, /* one that was loaded before the recorder does */
    WIRE_RECORDER_SANITIZED = 4,
    WIRE_RECORDER_NO_MEMORY = 5, /* it could not map its first tables */
};

struct wire_recorder_mapping {
    uint64_t address;
    _Atomic uint64_t size; /* 0 if unused. Used ones need not be adjacent in the array */
};

/* A range of whole pages is a uint64_t: the number of the first, and above that how many. */
enum {
    WIRE_RANGE_PAGE_BITS = 12,
    WIRE_RANGE_START_BITS = 36,
};

/* Of the pages that lie wholly inside. 0 if there are none, or if they cannot be told. */
static inline uint64_t wire_range_of(uint64_t start, uint64_t end)
{
    uint64_t first = (start >> WIRE_RANGE_PAGE_BITS) + (start % (1 << WIRE_RANGE_PAGE_BITS) != 0);
    uint64_t count = (end >> WIRE_RANGE_PAGE_BITS) - first;
    if (!count || count >> (64 - WIRE_RANGE_START_BITS) || first >> WIRE_RANGE_START_BITS)
        return 0;
    return first | count << WIRE_RANGE_START_BITS;
}

static inline uint64_t wire_range_start(uint64_t range)
{
    return range % (UINT64_C(1) << WIRE_RANGE_START_BITS) << WIRE_RANGE_PAGE_BITS;
}

static inline uint64_t wire_range_end(uint64_t range)
{
    return wire_range_start(range) + (range >> WIRE_RANGE_START_BITS << WIRE_RANGE_PAGE_BITS);
}

struct wire_allocations {
    uint64_t magic;
    uint32_t version;
    _Atomic uint32_t state;
    uint64_t allocator; /* the address of the malloc that does the work; its image names it */

    _Atomic uint64_t zones; /* the first wire_zone, or 0 */
    uint64_t free_rings;    /* WIRE_FREE_RINGS of wire_free_ring, or 0 */

    /* If any of these is not 0, the answers are partial. */
    _Atomic uint64_t dropped_blocks; /* allocations that are in no table */
    _Atomic uint64_t dropped_frees;  /* so a table may hold blocks that are gone */
    _Atomic uint64_t dropped_stacks; /* allocations and frees that have stack 0 */

    _Atomic uint32_t stack_count; /* no stack has a higher number */

    /* What the allocator has mapped, unless it is libc: ranges in no order, or 0 where unused. */
    _Atomic uint32_t allocator_range_count;
    _Atomic uint64_t allocator_ranges;

    uint64_t reserved[6];
    struct wire_bad_free bad_free;

    /*
     * Each is 0, or the address of WIRE_STACK_PAGE addresses, which are 0 or of a wire_stack.
     * That of stack N is at [N % WIRE_STACK_PAGE] in stack_pages[N / WIRE_STACK_PAGE].
     */
    _Atomic uint64_t stack_pages[WIRE_STACK_PAGES];

    /* These and the recorder's own image hold no roots. The kernel may merge them with others. */
    struct wire_recorder_mapping mappings[WIRE_RECORDER_MAPPINGS];
};

_Static_assert(sizeof(struct wire_region) == 32, "the wire layout is fixed");
_Static_assert(sizeof(struct wire_zone) == 131136, "the wire layout is fixed");
_Static_assert(sizeof(struct wire_stack) == 32, "the wire layout is fixed");
_Static_assert(sizeof(struct wire_free_ring) == 16448, "the wire layout is fixed");
_Static_assert(sizeof(struct wire_bad_free) == 64, "the wire layout is fixed");
_Static_assert(sizeof(struct wire_allocations) == 6336, "the wire layout is fixed");
