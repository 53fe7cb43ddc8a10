/*
 * An excerpt of a crashed process: a copy of its threads' registers and of the memory that a
 * debugger needs most, with the arguments and the environment blanked. Cores and minidumps are
 * written from it, and need the process no more.
 */
#pragma once

#include "backtracer/output/memory_files/spans.h"
#include "backtracer/snapshot/snapshot.h"
#include "backtracer/target/core_facts.h"

struct excerpt_thread {
    const struct thread *thread;
    const struct machine_stack *stack;
    struct registers registers;             /* of its first frame in the report */
    const struct vector_registers *vectors; /* NULL if they are not known */
};

/* It lies within one mapping. */
struct piece {
    struct span span;
    const struct mapping *mapping;
    uint8_t *bytes; /* NULL if all are zero */
};

struct excerpt {
    struct snapshot *snapshot; /* set by the caller, who zeroes the rest */
    struct core_facts facts;
    struct excerpt_thread *threads; /* those that have registers, the crashed one first */
    size_t thread_count;
    struct piece *pieces; /* sorted */
    size_t piece_count, piece_capacity;
    struct spans globals; /* where images have theirs, whether copied or not */
    bool lacks_stack, lacks_globals;
    uint8_t *storage;
    uint8_t *marks; /* a bit for each byte of `storage` that is to be blanked */
    size_t storage_size;
    struct arena arena;
};

/* Copies at most `limit` bytes. Returns NULL, or why there is no excerpt. */
const char *excerpt_take(struct excerpt *excerpt, uint64_t limit, struct deadline deadline);
void excerpt_deinit(struct excerpt *excerpt);

/* The index of the first piece that ends after `address`: `piece_count` if there is none. */
size_t excerpt_search(const struct excerpt *excerpt, uint64_t address);

/* Appends the memory map, as the kernel prints it. */
void excerpt_print_map(const struct excerpt *excerpt, struct buffer *into);

/* The parts of excerpt_take(). */
void excerpt_list_threads(struct excerpt *excerpt);
void excerpt_mark_strings(struct excerpt *excerpt);

/*
 * For bytes of a piece. They are blanked once every search is done: matches overlap, and to blank
 * one at once would hide the other, whose remainder would stay.
 */
void excerpt_mark(struct excerpt *excerpt, const uint8_t *bytes, size_t size);
