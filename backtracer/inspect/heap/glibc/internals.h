/* malloc's structures, and the steps of the walk that read them. */
#pragma once

#include "backtracer/inspect/heap/glibc/glibc.h"

enum {
    GLIBC_ARENAS_MAX = 4096,
    CHUNK_HEADER_SIZE = 16,
    CHUNK_SIZE_MIN = 32,
    FASTBIN_COUNT = 10
};

enum {
    PREVIOUS_IN_USE = 1,
    IS_MAPPED = 2,
    CHUNK_FLAGS = 7
};

static inline uint64_t chunk_size(uint64_t header)
{
    return header & ~(uint64_t)CHUNK_FLAGS;
}

/* A link of a fastbin or a thread's cache is masked with the page number of where it is kept. */
static inline uint64_t unmask_link(uint64_t address, uint64_t word)
{
    return word ^ (address >> 12);
}

/* What differs between releases. */
struct glibc_layout {
    long last_minor;
    bool has_fastbins;
    size_t cache_bins;        /* in a thread's cache */
    bool cache_counts_chunks; /* and not the room that is left */
    uint64_t mapped_tail;     /* the end of its mapping, which a mapped chunk's size leaves out */
};

/* An arena, as it is where there are fastbins. Elsewhere `top` follows `flags`. */
struct malloc_state {
    uint32_t mutex;
    uint32_t flags;
    uint64_t have_fastchunks;
    uint64_t fastbins[FASTBIN_COUNT];
    uint64_t top;
    uint64_t last_remainder;
    uint64_t bins[254];
    uint32_t binmap[4];
    uint64_t next;
    uint64_t next_free;
    uint64_t attached_threads;
    uint64_t system_mem;
    uint64_t max_system_mem;
};

struct glibc {
    const struct image *image;
    const struct glibc_layout *layout;
    uint64_t break_start;          /* of the main arena's memory; 0 if it has none */
    uint64_t data_start, data_end; /* its initialised variables */
    uint64_t *arenas;              /* the main one first; as many as the heap's arena_count */
};

/* False if there is no arena at `address`. */
bool glibc_read_arena(struct heap *heap, const struct glibc *glibc, uint64_t address,
                      struct malloc_state *state);

/* Adds the arenas' segments to the heap. */
bool glibc_find_arenas(struct heap *heap, struct glibc *glibc);

/* Adds a segment for each chunk that is a mapping of its own. */
void glibc_find_mapped_chunks(struct heap *heap, const struct glibc *glibc);

/* Takes out the chunks that only look live: those in a fastbin or in a thread's cache. */
void glibc_remove_cached(struct heap *heap, const struct glibc *glibc);
