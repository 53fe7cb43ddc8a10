/*
 * The pclntab: the table of functions that Go's runtime keeps for its own tracebacks, and which so
 * survives stripping. It has names, lines, inlined calls and frame sizes.
 *
 * This reads the formats of Go 1.18 and later, from a process's memory or from a file that is made
 * to look like it. Any bytes are safe to read.
 */
#pragma once

#include "backtracer/target/memory/image.h"

enum {
    GO_NAME_SIZE = 1024, /* with its NUL. A longer name or path is cut */
};

struct go_table {
    struct page_cache *memory;
    bool has_start_lines; /* the format of Go 1.20 */
    uint64_t pc_quantum;
    uint64_t text, function_count;
    uint64_t names, units, files, values, functions; /* where each part starts */
    uint64_t function_data; /* holds the trees of inlined calls. 0 if it was not found */
    struct span types;      /* empty likewise */
    struct span variables;  /* those that start as zero and may hold pointers */
};

struct go_function {
    uint64_t entry, end;
    uint64_t record;
    uint32_t name, frame_sizes, files, lines, unit; /* offsets into the table's parts */
    uint8_t data_count;
    uint32_t value_count;
    bool is_outermost; /* Go's own tracebacks end here */
    bool writes_sp;    /* in ways that its frame sizes do not follow */
};

struct go_call {
    char function[GO_NAME_SIZE];
    char file[GO_NAME_SIZE]; /* "" if the position is not known */
    uint32_t line;
};

/* Searches the image's data, so ask only of one that seems to be Go's. */
bool go_table_find(struct go_table *table, struct page_cache *memory, const struct image *image);

bool go_table_function(const struct go_table *table, uint64_t pc, struct go_function *function);

/* Gives "" if it cannot be read. */
void go_table_name(const struct go_table *table, const struct go_function *function, char *name,
                   size_t capacity);

/* How far the function has lowered sp by `pc`. Negative if the table does not say. */
int64_t go_table_frame_size(const struct go_table *table, const struct go_function *function,
                            uint64_t pc);

/*
 * Describes the innermost call at `pc`. If that is an inlined one, returns an address that stands
 * for its caller's position; otherwise 0.
 */
uint64_t go_table_call(const struct go_table *table, const struct go_function *function,
                       uint64_t pc, struct go_call *call);
