/* A hash table from 64-bit keys to pointers. A zeroed table is empty and ready. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct address_table {
    struct address_table_slot *slots;
    size_t capacity; /* a power of two */
    size_t count;
};

void address_table_deinit(struct address_table *table);

/* NULL if the key is absent. */
void *address_table_get(const struct address_table *table, uint64_t key);

/* `value` may not be NULL. */
void address_table_put(struct address_table *table, uint64_t key, void *value);

/* Spreads keys that differ by a stride, as stacks and pages do. */
static inline uint64_t address_hash(uint64_t key)
{
    return key * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}
