#include "backtracer/base/byte_table.h"

#include <string.h>

struct entry {
    struct entry *next; /* with the same hash */
    size_t length;
    char bytes[]; /* the key, padding and the value */
};

/* A word at a time: a key may be a whole stack. */
static uint64_t hash_of(const char *key, size_t length)
{
    uint64_t hash = length;
    for (size_t at = 0; at < length; at += sizeof hash) {
        uint64_t word = 0;
        if (length - at >= sizeof word)
            memcpy(&word, key + at, sizeof word);
        else
            memcpy(&word, key + at, length - at);
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 29;
    }
    return hash;
}

static void *value_of(struct entry *entry)
{
    return entry->bytes + roundup(entry->length, sizeof(uint64_t));
}

void byte_table_deinit(struct byte_table *table)
{
    address_table_deinit(&table->chains);
    arena_deinit(&table->arena);
    *table = (struct byte_table){0};
}

void *byte_table_get(const struct byte_table *table, const void *key, size_t length)
{
    struct entry *entry = address_table_get(&table->chains, hash_of(key, length));
    while (entry && (entry->length != length || memcmp(entry->bytes, key, length) != 0))
        entry = entry->next;
    return entry ? value_of(entry) : NULL;
}

void *byte_table_put(struct byte_table *table, const void *key, size_t length, size_t size)
{
    uint64_t hash = hash_of(key, length);
    struct entry *entry =
        arena_alloc(&table->arena, sizeof *entry + roundup(length, sizeof(uint64_t)) + size);
    entry->next = address_table_get(&table->chains, hash);
    entry->length = length;
    memcpy(entry->bytes, key, length);
    address_table_put(&table->chains, hash, entry);
    table->size += length + size;
    return value_of(entry);
}

const char *byte_table_intern(struct byte_table *table, const char *text)
{
    if (!text)
        return NULL;
    size_t size = strlen(text) + 1;
    const char *copy = byte_table_get(table, text, size);
    return copy ? copy : memcpy(byte_table_put(table, text, size, size), text, size);
}
