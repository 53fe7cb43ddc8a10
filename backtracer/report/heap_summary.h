/*
 * What a report says of the heap: `heap.summary` in docs/heap/json.md. It lives in the report's
 * arena, and needs neither the graph nor the process. A list whose `all` is NULL does not apply.
 *
 * A new field is a member here and a line in json/heap.c. What is true of an object belongs in its
 * node, and what is true of an edge in its pointer: every list then has it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "backtracer/report/accounts/census.h"

struct stack;

/* A root, or else an object. */
struct heap_node {
    const char *root;
    uint64_t address;
    int64_t size;
    const char *type;
    const char *held_in;        /* of a buffer or a container's node: the field that holds it */
    struct stack *allocated_at; /* the report's. It starts at the site, or at its wrapper */
};

struct heap_pointer {
    int64_t omitted; /* if set, it only stands for that many in the middle of a long path */
    struct heap_node from;
    int64_t offset;
    uint64_t to;
    const char *field;
    int64_t links; /* the nodes and arrays of a container that lie between the field and `to` */
};

struct heap_pointers {
    struct heap_pointer *all;
    size_t count;
};

struct heap_site_list {
    struct heap_site *all; /* the biggest first */
    size_t count;
};

/* The objects that were allocated at one site: see allocation_site.h. */
struct heap_site {
    const char *key;  /* the same in another run, and with lines in another build of that source */
    const char *type; /* if they all have it */
    int64_t objects;
    int64_t bytes;
    struct stack *allocated_at;    /* with the callers that they all share. NULL if not recorded */
    struct heap_site_list callers; /* if they share none. Each one's stack starts at the caller */
};

/* The leaks whose first objects were allocated at one site, with all that was lost with them. */
struct heap_leak_group {
    int64_t count;
    int64_t objects;
    int64_t bytes;
};

/* A node with all that depends on it: what it keeps alive, or what was lost with it. */
struct heap_retainer {
    struct heap_node node;
    int64_t objects;
    int64_t bytes;
    struct heap_pointers path; /* from a root */
    int64_t cycle_members;
    struct heap_pointers cycle;        /* the first pointers among those */
    struct heap_site_list sites;       /* of what a retainer keeps alive */
    struct heap_leak_group *same_site; /* a leak is the biggest of those, and stands for them */
};

struct heap_retainers {
    struct heap_retainer *all; /* the biggest first */
    size_t count;
};

/* The objects of one type, or else of one size. Buffers and a container's nodes go by their field.
 */
struct heap_class {
    const char *type;
    const char *held_in;
    int64_t size; /* 0 with a type, or if they differ */
    int64_t objects;
    int64_t bytes;
};

struct heap_totals {
    int64_t objects;
    int64_t bytes;
    struct {
        struct heap_class *all; /* the biggest first */
        size_t count;
    } classes;
    struct heap_site_list sites; /* the biggest of `site_count` */
    int64_t site_count;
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
    struct census_table shared;   /* what is far bigger than any retainer, by its shortest path */
    struct heap_holders *holders; /* if an object was asked about */
    struct heap_unreachable *unreachable; /* NULL if that is not known */
    struct heap_residence *residence;     /* likewise */
    struct heap_census *census;           /* these two, if they were asked for */
    struct heap_growth *growth;
};
