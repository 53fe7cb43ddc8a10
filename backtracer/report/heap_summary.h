/*
 * What a report says of the heap: `heap.summary` in docs/heap.md. It lives in the report's arena,
 * and needs neither the graph nor the process. A list whose `all` is NULL does not apply.
 *
 * A new field is a member here and a line in json/heap.c. What is true of an object belongs in its
 * node, and what is true of an edge in its pointer: every list then has it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct stack;

/* A root, or else an object. */
struct heap_node {
    const char *root;
    uint64_t address;
    int64_t size;
    const char *type;
};

struct heap_pointer {
    int64_t omitted; /* if set, it only stands for that many in the middle of a long path */
    struct heap_node from;
    int64_t offset;
    uint64_t to;
};

struct heap_pointers {
    struct heap_pointer *all;
    size_t count;
};

/* A node with all that depends on it: what it keeps alive, or what was lost with it. */
struct heap_retainer {
    struct heap_node node;
    int64_t objects;
    int64_t bytes;
    struct heap_pointers path; /* from a root */
    int64_t cycle_members;
    struct heap_pointers cycle; /* the first pointers among those */
};

struct heap_retainers {
    struct heap_retainer *all; /* the biggest first */
    size_t count;
};

/* The objects of one type, or those of one size that have none. */
struct heap_class {
    const char *type;
    int64_t size;
    int64_t objects;
    int64_t bytes;
};

/* The objects that were allocated at one site: see allocation_site.h. */
struct heap_site {
    const char *key;  /* the same in another run, and with lines in another build of that source */
    const char *type; /* if they all have it */
    int64_t objects;
    int64_t bytes;
    struct stack *allocated_at; /* with the callers that they all share. NULL if not recorded */
};

struct heap_totals {
    int64_t objects;
    int64_t bytes;
    struct {
        struct heap_class *all; /* the biggest first */
        size_t count;
    } classes;
};

/* What keeps one object alive. */
struct heap_holders {
    struct heap_retainer object;
    struct heap_node *dominator;
    struct heap_pointers pointers; /* the first of `pointer_count` */
    int64_t pointer_count;
};

struct heap_unreachable {
    struct heap_totals totals;
    int64_t lost_count, cycle_count;
    struct heap_retainers lost, cycles; /* the biggest of those */
};

/* A register that points into a freed block. */
struct heap_dangling {
    const char *register_name;
    uint64_t address;
    int64_t size;
    int64_t offset;
};

struct heap_corruption {
    uint64_t chunk;
    struct heap_node *before;
};

struct heap_summary {
    const char *allocator;
    bool is_partial;
    int64_t arenas;
    int64_t free_bytes;
    int64_t pointers;
    struct heap_totals totals;
    struct heap_corruption *corruption;
    struct {
        struct heap_dangling *all;
        size_t count;
    } dangling;
    struct heap_retainers retainers;
    struct heap_holders *holders;         /* if an object was asked about */
    struct heap_unreachable *unreachable; /* NULL if that is not known */
};
