/*
 * V8's heap, an object at a time. An object is its tagged pointer. What cannot be read is zero,
 * which is no object, so a chain of reads needs one check of a type at its end.
 */
#pragma once

#include "backtracer/inspect/runtimes/v8/layout.h"
#include "backtracer/symbols/bytes/reader.h"

enum {
    V8_WORD = 8,
    V8_TAG = 1,
    V8_ARRAY_HEADER = 16,
    V8_NO_TYPE = -1,
};

/* The caller sets the first three, and zeroes the rest. */
struct v8_heap {
    struct process *process;
    const struct v8_layout *layout;
    struct arena *names; /* which outlive it */

    struct arena scratch;
    struct address_table functions, scripts, arrays, code, places; /* what has been read, once */
    struct span builtins; /* code that was searched in vain for a header */
    uint64_t bytes_read;  /* of tables, sources and code, against a limit for all threads */
};

void v8_heap_deinit(struct v8_heap *heap);

/* False once so much has been read that the heap must be damaged. */
bool v8_spend(struct v8_heap *heap, uint64_t bytes);

uint64_t v8_number_at(const struct v8_heap *heap, uint64_t address, size_t size);
uint64_t v8_field(const struct v8_heap *heap, uint64_t object, int64_t offset);
uint32_t v8_field32(const struct v8_heap *heap, uint64_t object, int64_t offset);
int32_t v8_type(const struct v8_heap *heap, uint64_t object);

static inline bool v8_is_integer(uint64_t word)
{
    return (uint32_t)word == 0;
}

static inline int32_t v8_integer(uint64_t word)
{
    return (int32_t)(word >> 32);
}

/* Of any kind of array. */
uint32_t v8_length(const struct v8_heap *heap, uint64_t array);
uint64_t v8_element(const struct v8_heap *heap, uint64_t array, int64_t index);

/* The contents of an array of bytes or of bytecode. The reader has failed if it is neither. */
struct reader v8_bytes(struct v8_heap *heap, uint64_t array);

bool v8_is_string(const struct v8_heap *heap, uint64_t object);
uint32_t v8_string_length(const struct v8_heap *heap, uint64_t string);

/* Copies `count` UTF-16 units. */
bool v8_string_read(const struct v8_heap *heap, uint64_t string, uint32_t from, uint32_t count,
                    uint16_t *into);

/* As UTF-8, in `names`. NULL if it is empty, or no string. */
const char *v8_string_text(struct v8_heap *heap, uint64_t string);
