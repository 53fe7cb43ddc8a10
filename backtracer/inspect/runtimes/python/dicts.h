/* CPython's dictionaries and attributes. They are searched in order, since hashes are salted. */
#pragma once

#include "backtracer/inspect/runtimes/python/objects.h"

struct python_items {
    uint64_t keys, values; /* the first of each */
    uint64_t key_stride, value_stride, count;
};

/* Empty unless it is a dictionary. */
struct python_items python_items_of(const struct python *python, uint64_t dict);

/* 0 for an item that was deleted. */
uint64_t python_item_key(const struct python *python, struct python_items items, uint64_t index);
uint64_t python_item_value(const struct python *python, struct python_items items, uint64_t index);

/* In these, the names are short and ASCII. */
uint64_t python_global(struct python *python, uint64_t interpreter, const char *module,
                       const char *name);
uint64_t python_attribute(struct python *python, uint64_t object, const char *name);
