/* A hash table from strings of bytes to values that it owns. A zeroed table is empty and ready. */
#pragma once

#include "backtracer/base/address_table.h"
#include "backtracer/base/arena.h"

struct byte_table {
    struct address_table chains; /* by hash */
    struct arena arena;
    size_t size; /* of all keys and values */
};

/* Leaves it empty and ready. */
void byte_table_deinit(struct byte_table *table);

/* NULL if the key is absent. */
void *byte_table_get(const struct byte_table *table, const void *key, size_t length);

/* Returns `size` zeroed bytes, which never move, as the key's value from now on. */
void *byte_table_put(struct byte_table *table, const void *key, size_t length, size_t size);

/* The table's one copy of `text`, so that equal texts are equal pointers. NULL gives NULL. */
const char *byte_table_intern(struct byte_table *table, const char *text);
