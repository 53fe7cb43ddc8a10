#include "backtracer/base/address_table.h"

#include "backtracer/base/alloc.h"

enum {
    FIRST_CAPACITY = 64
};

struct address_table_slot {
    uint64_t key;
    void *value;
};

static struct address_table_slot *slot_for(const struct address_table *table, uint64_t key)
{
    for (size_t i = address_hash(key);; i++) {
        struct address_table_slot *slot = &table->slots[i & (table->capacity - 1)];
        if (!slot->value || slot->key == key)
            return slot;
    }
}

static void grow(struct address_table *table)
{
    struct address_table grown = *table;
    grown.capacity = MAX(FIRST_CAPACITY, table->capacity * 2);
    grown.slots = alloc_zeroed(grown.capacity, sizeof *grown.slots);
    for (size_t i = 0; i < table->capacity; i++) {
        if (table->slots[i].value)
            *slot_for(&grown, table->slots[i].key) = table->slots[i];
    }
    free(table->slots);
    *table = grown;
}

void address_table_deinit(struct address_table *table)
{
    free(table->slots);
    *table = (struct address_table){0};
}

void *address_table_get(const struct address_table *table, uint64_t key)
{
    return table->count ? slot_for(table, key)->value : NULL;
}

void address_table_put(struct address_table *table, uint64_t key, void *value)
{
    if (table->count * 2 >= table->capacity)
        grow(table);
    struct address_table_slot *slot = slot_for(table, key);
    table->count += !slot->value;
    *slot = (struct address_table_slot){key, value};
}
