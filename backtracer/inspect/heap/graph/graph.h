/*
 * The heap as a directed multigraph, read from a stopped process that kept no records for us.
 *
 * Nodes are numbered: first the live objects, in order of address, then the roots. The scan is
 * conservative: any aligned word that holds an address inside a live object is an edge. Once it
 * is read, the graph needs the process no more.
 */
#pragma once

#include "backtracer/inspect/inspection.h"
#include "backtracer/report/heap_summary.h"

enum {
    HEAP_OBJECTS_MAX = 50000000,
    HEAP_EDGES_MAX = 400000000,
    HEAP_WATCHED_MAX = 40
};

#define NO_NODE UINT32_MAX

struct heap_object {
    uint64_t address;
    uint32_t words; /* its usable size. 0 while a freed one awaits removal */
    union {
        uint32_t type; /* in `types`; 0 for none */
        int32_t link;  /* before the scan: how far on its free list leads, if it is on one; 0 if
                          unknown */
    };
};

struct heap_edge {
    uint32_t to : 26;
    uint32_t target_word : 6; /* see heap_edge_offset() */
    uint32_t word;            /* where in its node the pointer is */
};

_Static_assert(HEAP_OBJECTS_MAX < 1 << 26, "an edge can lead to any object");

enum {
    TARGET_WORD_LISTED = 63 /* the offset is too far in, or not aligned */
};

struct listed_offset {
    uint32_t edge;
    uint32_t offset;
};

enum root_kind {
    ROOT_GLOBAL,
    ROOT_TLS,
    ROOT_STACK,
    ROOT_REGISTER,
    ROOT_MAPPING
};

struct heap_root {
    enum root_kind kind;
    int32_t tid; /* whose TLS, stack or register it is */
    const char *register_name;
    const char *symbol;      /* of a global. Without one, its edges count from its image's base */
    const char *path;        /* of its image or mapping */
    uint64_t address;        /* where the edges of a global, TLS or a mapping count from */
    uint64_t thread_pointer; /* of TLS */
};

struct heap_range {
    uint64_t start;
    uint64_t end;
};

/* A run of chunks. */
struct heap_segment {
    uint64_t start;
    uint64_t end;
    uint64_t top;           /* the arena's unused last chunk, if it is here */
    uint64_t mapped_object; /* its one object, if it is a chunk that malloc mapped by itself */
    bool was_locked;        /* a thread was inside malloc there */
    uint32_t first_object;
    uint32_t end_object;
    uint32_t *index; /* by granule: the last object to start by its start, or else the first */
    unsigned granule_shift;
};

/* An address of which we want to know whether it is in a freed block. */
struct heap_watch {
    const char *name;
    uint64_t address;
    struct heap_dangling freed; /* zero if it is not */
};

/* One whose stack libc keeps for reuse. */
struct ended_thread {
    uint64_t thread_pointer;
    struct span stack;
};

/* Whoever asks about a live process has one. */
struct heap_listener {
    /* It must not wait, since the process may be stopped. False ends the reading. */
    bool (*hear_progress)(void *argument, const char *words);
    void (*take_text)(void *argument, const struct buffer *text);
    void *argument;
    /* Has a requester answer a layout query from its own debug files. May be NULL. */
    bool (*ask_layouts)(void *argument, const struct buffer *query, struct buffer *reply);
};

struct heap_sites;
struct heap_typing;
struct recorded_heap;

struct heap {
    /* Set by the caller, who zeroes the rest. */
    struct inspection *inspection;
    struct deadline deadline; /* for reading, and then the analysis */
    uint64_t memory_budget;
    struct heap_watch watches[HEAP_WATCHED_MAX];
    size_t watch_count;
    struct heap_listener listener;
    uint64_t holders_of; /* an address in the object to explain, or 0 */
    bool wants_census;
    bool may_try_again; /* a thread that was stopped inside malloc makes it look damaged */

    struct heap_segment *segments; /* in order of address */
    size_t segment_count, segment_capacity;
    struct heap_object *objects;
    size_t object_count, object_capacity;
    struct heap_root *roots;
    size_t root_count, root_capacity;
    /* A node's edges run from first_edge[node] up to first_edge[node + 1]. */
    uint32_t *first_edge;
    size_t first_edge_capacity;
    struct heap_edge *edges;
    size_t edge_count, edge_capacity;
    struct listed_offset *listed_offsets; /* in order of edge */
    size_t listed_offset_count, listed_offset_capacity;
    const char **types;
    size_t type_count, type_capacity;
    uint64_t *vtables; /* for each of the first types, the first word of its objects */
    size_t vtable_count, vtable_capacity;

    struct recorded_heap *recorded; /* NULL unless allocations were tracked */
    struct heap_typing *typing;
    struct heap_sites *sites;

    struct ended_thread *ended_threads;
    size_t ended_thread_count;
    struct heap_range *covered; /* what the search of the mappings for roots passes over */
    size_t covered_count, covered_capacity;

    const char *allocator;
    size_t arena_count;
    uint64_t free_bytes;
    bool is_partial;      /* so nothing can be called unreachable */
    bool was_only_moving; /* it is partial, but its totals are good: see heap_note_moving() */
    bool was_cut_short;
    struct deadline grace; /* after that, for what names the part that was read */
    size_t grace_edge_limit;
    bool looks_damaged;                 /* or changed as it was read. Another try may do better */
    struct heap_corruption *corruption; /* in the report's arena */
    struct heap_residence *residence;   /* likewise */
    bool was_read;
    const char *refusal;       /* why not, unless the reading was abandoned */
    bool is_better_read_again; /* which fails the inspection */

    int64_t began_ns;
    double pace_ns;        /* of the reading, for each word */
    bool may_cut_analysis; /* short, at the deadline */
    struct deadline next_progress;
    struct heap_reader *reader;
    struct arena arena;
};

void heap_deinit(struct heap *heap);

/* The live object that holds `address`, or NO_NODE. */
uint32_t heap_find(const struct heap *heap, uint64_t address);

/* The same for many, and several times as fast, since their cache misses overlap. */
void heap_find_all(const struct heap *heap, const uint64_t *addresses, uint32_t *objects,
                   size_t count);

/* How many bytes into its target an edge points, up to UINT32_MAX. */
uint32_t heap_edge_offset(const struct heap *heap, size_t edge);

/* Whether a long step of the analysis should give up. If it does, it calls heap_note_late(). */
bool heap_analysis_is_late(const struct heap *heap);
void heap_note_late(const struct heap *heap, const char *left_out);

static inline size_t heap_node_count(const struct heap *heap)
{
    return heap->object_count + heap->root_count;
}

/* 0 for a root. */
static inline uint64_t heap_size_of(const struct heap *heap, uint32_t node)
{
    return node < heap->object_count ? heap->objects[node].words * sizeof(uint64_t) : 0;
}

/* For the parts that fill it in. */

void heap_add_segment(struct heap *heap, struct heap_segment segment);
const struct heap_segment *heap_segment_at(const struct heap *heap, uint64_t address);
const struct heap_segment *heap_segment_among(const struct heap_segment *sorted, size_t count,
                                              uint64_t address);
void heap_cover(struct heap *heap, uint64_t start, uint64_t end);
void heap_sort_segments(struct heap *heap);
struct heap_object *heap_add_object(struct heap *heap, uint64_t address, uint64_t size);

/* Drops the objects that were found to be free, and makes heap_find() work. */
void heap_index_objects(struct heap *heap);

void heap_count_free(struct heap *heap, uint64_t address, uint64_t size);

void heap_note_partial(struct heap *heap, const char *text);

/* The same, where all of it was read but a few objects may have come, gone or moved meanwhile. */
void heap_note_moving(struct heap *heap, const char *text);

/* Notes why there can be no graph. Returns false. */
PRINTF_LIKE(2) bool heap_refuse(struct heap *heap, const char *format, ...);

void heap_tell_progress(struct heap *heap, const char *activity, size_t done, size_t total);

/* Tells of progress. False, with a note, once memory or a cap has run out, or the time that is left
 * is needed to add up what has been read. */
bool heap_may_go_on(struct heap *heap, const char *activity, size_t done, size_t total);

/* The same for the short steps that explain what has been read. They go on a little longer. */
bool heap_may_finish(struct heap *heap, const char *activity, size_t done, size_t total);
