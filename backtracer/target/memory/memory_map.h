/* The target's mappings, from the text of /proc/PID/maps. Empty where there is no /proc. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "backtracer/base/arena.h"

struct span {
    uint64_t address;
    uint64_t size;
};

struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    dev_t device;
    uint64_t inode;   /* 0 unless a file is behind it */
    const char *path; /* or a label such as "[stack]", or "" */
    bool readable, writable, executable, shared;
    bool deleted;         /* the path no longer leads to this file */
    bool is_hidden_guard; /* /proc lists it as a part of its neighbours: see hidden_guards.h */
    bool may_hide_guards; /* it is the rest of such a mapping, and so may be several things */
};

/* A guard from `start` to `guard_end`, and above it up to `end` the stack that it protects. */
struct guarded_span {
    uint64_t start;
    uint64_t guard_end;
    uint64_t end;
};

/* Sorted, and without overlaps. A zeroed map is empty and ready. */
struct memory_map {
    struct mapping *mappings;
    size_t count;
    size_t capacity;
    struct arena paths;
};

/* What /proc puts after the path of a file that has none any more. */
#define DELETED_SUFFIX " (deleted)"

static inline bool mapping_shares_file(const struct mapping *one, const struct mapping *other)
{
    return one->inode && one->inode == other->inode && one->device == other->device;
}

/* Rewrites `text`, which is not needed afterwards. Lines that make no sense are passed over. */
void memory_map_parse(struct memory_map *map, char *text);
void memory_map_deinit(struct memory_map *map);

/* It must lie above all the others, and its path must outlive the map. */
void memory_map_append(struct memory_map *map, struct mapping mapping);

/*
 * Makes mappings of their own of both parts of each span whose guard lies in readable, anonymous
 * memory. Sorts `spans`, and moves the mappings.
 */
void memory_map_add_guards(struct memory_map *map, struct guarded_span *spans, size_t count);

/* The index of the first mapping that ends after `address`: `count` if there is none. */
size_t memory_map_search(const struct memory_map *map, uint64_t address);

/* NULL if nothing is mapped there. */
const struct mapping *memory_map_find(const struct memory_map *map, uint64_t address);
