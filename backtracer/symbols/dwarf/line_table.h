/*
 * One unit's line program, DWARF 2 to 5.
 *
 * libdw builds and sorts every row first, even to name a file. This runs the program
 * once for all the addresses, and stops at the last of them. It keeps only the range of addresses
 * in each stretch of the program, so that a later lookup runs few of them again.
 */
#pragma once

#include "backtracer/base/arena.h"
#include "backtracer/symbols/elf/address_list.h"
#include "backtracer/symbols/elf/section.h"

struct line_position {
    bool is_known;
    uint32_t file; /* for line_table_path */
    uint32_t line, column;
};

struct line_row {
    uint64_t address;
    struct line_position position; /* `is_known` is false for the row before a sequence's first */
};

struct line_path {
    const char *name;
    uint64_t directory;
};

struct line_paths {
    struct line_path *items; /* as the program numbers them: before DWARF 5, item 0 is empty */
    size_t count, capacity;
};

struct line_table {
    uint8_t instruction_size, line_range, opcode_base;
    int line_base;
    const uint8_t *operand_counts; /* of the standard opcodes, from 1 */
    struct line_paths directories, files;
    struct reader program;
    struct line_row before;   /* known if `program` has been narrowed to start within a sequence */
    struct line_index *index; /* copies of the table share it */
};

struct line_sections {
    struct section *lines, *line_strings, *strings;
};

/* False if the table is corrupt. It needs line_table_deinit either way. */
bool line_table_init(struct line_table *table, struct line_sections sections, uint64_t offset);
void line_table_deinit(struct line_table *table);

/* Fills in zeroed `positions`, parallel to `addresses`. False if the program is corrupt. */
bool line_table_locate(const struct line_table *table, const struct address_list *addresses,
                       struct line_position *positions);

/* Takes the first sequence off the program, and gives bounds for the addresses that it holds. */
void line_table_skip_sequence(struct line_table *table, uint64_t *start, uint64_t *end);

/* The same, but it stops at a row once it has taken `size` bytes, and sets `before` to that. */
void line_table_skip_part(struct line_table *table, size_t size, uint64_t *start, uint64_t *end);

/* That of the first row. */
struct line_position line_table_first_position(const struct line_table *table);

/* Joined with its directories, and not normalised. NULL if there is no such file. */
const char *line_table_path(const struct line_table *table, uint64_t file,
                            const char *compilation_directory, struct arena *arena);
