/* Reads the target's memory in bulk and in ascending order, which the page cache is not made for.
 */
#pragma once

#include "backtracer/target/target.h"

enum {
    HEAP_READER_WINDOW = 512 * 1024
};

struct heap_reader;

struct heap_reader *heap_reader_create(struct target *target);
void heap_reader_destroy(struct heap_reader *reader);

/* How many words it has fetched. */
uint64_t heap_reader_total(const struct heap_reader *reader);

struct words {
    const uint64_t *at;
    size_t count;
};

/*
 * At least one of the words from the aligned `address` on, valid until the next call. It reads
 * ahead no further than `limit`. What is unreadable reads as zero.
 */
struct words heap_reader_words(struct heap_reader *reader, uint64_t address, uint64_t limit);

/*
 * In anonymous memory, moves `*address` past pages that were never touched, and returns the end of
 * the touched ones that follow. Reading the others would only cost the process page tables.
 */
uint64_t heap_reader_touched(struct heap_reader *reader, uint64_t *address, uint64_t limit);
