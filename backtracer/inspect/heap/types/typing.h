/* What the parts of the inference share. */
#pragma once

#include "backtracer/base/address_table.h"
#include "backtracer/inspect/heap/graph/graph.h"
#include "backtracer/symbols/layouts/query.h"

/* What is known of an object: the number of its layout, and these. */
enum object_mark {
    MARK_LAYOUT = (1 << 20) - 1,
    MARK_VTABLE = 1 << 20,   /* no pointer can gainsay it */
    MARK_CONFLICT = 1 << 21, /* it has no layout, for good */
    MARK_NO_ARRAY = 1 << 22, /* its pointers have failed to line up as an array's once */
    MARK_UNSURE = 1 << 23,   /* only slots that may be unused have claimed it */
    /* Above those is its size in words, if that is small, which saves a miss of the cache. */
    MARK_WORDS_SHIFT = 24,
    MARK_WORDS_MAX = 255,
};

_Static_assert(2 * LAYOUTS_MAX < MARK_LAYOUT, "a mark has room for our layouts and a requester's");

struct typed_variable {
    uint64_t address; /* of a thread-local one, in the program's block */
    uint32_t layout;
    const char *name;
};

/* In order of address. */
struct typed_variables {
    struct typed_variable *all;
    size_t count, capacity;
};

enum {
    RECENT_FIELDS = 1024
};

/* What is known of a place in a layout. Millions of edges leave by a few. */
struct field_place {
    uint64_t offset;
    uint32_t layout;
    uint32_t leaf; /* the innermost layout there */
    bool has_name;
    const char *names[2]; /* without and with a last subscript. NULL until it is needed */
};

struct heap_typing {
    struct layouts layouts;
    struct typed_variables globals, thread_locals;
    const struct image *program;
    uint32_t *class_layouts; /* by the type that a vtable gave */
    uint32_t *marks;         /* by object. NULL unless there are layouts */
    struct address_table field_names;
    struct field_place recent_fields[RECENT_FIELDS];
    struct arena arena;
};

/* Lists what is worth looking up. Classes keep their numbers, less one. */
void type_query_make(const struct heap *heap, struct layout_query *query);

/* Takes the variables and classes from the layouts' subjects. */
void type_sources_take(struct heap *heap);

/* The variable that an edge of a root lies in, or NULL; and where in it. */
const struct typed_variable *type_sources_variable(const struct heap *heap,
                                                   const struct heap_root *root, uint32_t edge,
                                                   uint64_t *offset);

/* Gives a root of its own to each variable that had no symbol, and has a name by now. */
void type_sources_name_roots(struct heap *heap);

/* Sets the marks. False if they cannot be relied on, for want of time. */
bool type_flow_run(const struct heap *heap, uint32_t *marks, struct deadline deadline);
