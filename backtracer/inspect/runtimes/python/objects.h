/*
 * CPython's objects, read from outside. Each is checked for its type first. What cannot be read is
 * 0 or NULL, and 0 is no object, so that calls can be chained.
 */
#pragma once

#include "backtracer/inspect/runtimes/python/layout.h"
#include "backtracer/inspect/scripts/reading.h"

enum python_type {
    PYTHON_CODE,
    PYTHON_STRING,
    PYTHON_BYTES,
    PYTHON_INTEGER,
    PYTHON_DICT,
    PYTHON_MODULE,
    PYTHON_COROUTINE,
    PYTHON_CONTEXT,
    PYTHON_TYPE_COUNT
};

/* One runtime that is being read. */
struct python {
    struct script_reading *reading;
    struct page_cache *memory;
    struct python_layout layout;
    uint64_t runtime, evaluator, types[PYTHON_TYPE_COUNT];

    uint64_t steps_left;             /* for all walks together, since any list may be a circle */
    struct arena scratch;            /* freed with the tables */
    struct address_table codes;      /* by the address of the code object */
    struct address_table coroutines; /* the report's thread, by the address of a running frame */
    struct address_table function_starts; /* by a pc, since they are slow to find */
    struct memory_cfi *cfi;
};

/* False once the steps or the time have run out. */
bool python_spend(struct python *python, uint64_t steps);

/* An unsigned field of `size` bytes. */
uint64_t python_field(const struct python *python, uint64_t base, int64_t offset, size_t size);
uint64_t python_word(const struct python *python, uint64_t base, int64_t offset);

bool python_is(const struct python *python, uint64_t object, enum python_type type);

/* As UTF-8, in the report's arena. */
const char *python_string(const struct python *python, uint64_t string);

/* 0 unless it is positive and fits. */
uint64_t python_integer(const struct python *python, uint64_t integer);
