/* Lets a program read what the allocation recorder has on it, with no backtracer in between. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef __cplusplus
#define _Atomic
#define _Static_assert static_assert
#endif
#include "protocol/allocations.h"

extern struct wire_allocations records __asm__(WIRE_ALLOCATIONS_SYMBOL) __attribute__((weak));

#define APART __attribute__((noinline))
#define CHECK(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))

__attribute__((noreturn)) static inline void give_up(const char *file, int line, const char *what)
{
    dprintf(STDERR_FILENO, "%s:%d: not so: %s\n", file, line, what);
    _exit(1);
}

/* The compiler may not reason about what goes through here. */
static inline uintptr_t hidden(const void *block)
{
    uintptr_t address = (uintptr_t)block;
    __asm__ volatile("" : "+r"(address) : : "memory");
    return address;
}

struct record {
    int copies;
    uint64_t size;
    const struct wire_stack *stack;
};

static inline const struct wire_stack *stack_numbered(uint32_t number)
{
    const uint64_t *page = (const uint64_t *)records.stack_pages[number / WIRE_STACK_PAGE];
    return page ? (const struct wire_stack *)page[number % WIRE_STACK_PAGE] : NULL;
}

/* Counts the live blocks that start from `low` up to `high`, and describes the last. */
static inline struct record records_between(uintptr_t low, uintptr_t high, uint64_t only_size)
{
    struct record found = {0, 0, NULL};
    for (const struct wire_zone *zone = (const struct wire_zone *)records.zones; zone;
         zone = (const struct wire_zone *)zone->next) {
        uint64_t r = low > zone->start ? (low - zone->start) >> WIRE_REGION_BITS : 0;
        for (; r < WIRE_ZONE_REGIONS && zone->start + (r << WIRE_REGION_BITS) <= high; r++) {
            uint64_t table = zone->regions[r].table;
            for (size_t i = 0; table && i < (size_t)1 << wire_table_order(table); i++) {
                uint64_t entry = ((const uint64_t *)wire_table_address(table))[i];
                uintptr_t at = zone->start + (r << WIRE_REGION_BITS) + wire_block_offset(entry);
                uint64_t size = wire_block_size(entry, zone->regions[r].large_size);
                if (!entry || at < low || at > high || (only_size && size != only_size))
                    continue;
                found.copies++;
                found.size = size;
                found.stack = stack_numbered(wire_block_stack(entry));
            }
        }
    }
    return found;
}

static inline struct record record_of(uintptr_t address)
{
    return records_between(address, address, 0);
}

static inline int count_of_size(uint64_t size)
{
    return records_between(0, UINTPTR_MAX, size).copies;
}

static inline bool is_whole(void)
{
    return !records.dropped_blocks && !records.dropped_frees && !records.dropped_stacks;
}

/* The stack starts in the function that calls this, or that did so through a macro. */
APART static bool was_made_by_caller(uintptr_t address, uint64_t size)
{
    struct record record = record_of(address);
    uintptr_t here = (uintptr_t)__builtin_return_address(0);
    return record.copies == 1 && record.size == size && record.stack &&
           here - record.stack->frames[0] < 256;
}

#define ROUND_TRIP(allocation, size, release)                                                      \
    do {                                                                                           \
        uintptr_t address = hidden(allocation);                                                    \
        void *p = (void *)address;                                                                 \
        CHECK(was_made_by_caller(address, size));                                                  \
        address = hidden(p);                                                                       \
        release;                                                                                   \
        CHECK(!record_of(address).copies && !records.bad_free.address);                            \
    } while (0)
