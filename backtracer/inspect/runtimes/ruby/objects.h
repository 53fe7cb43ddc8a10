/* Ruby's strings, arrays and IDs, as far as names of code need them. Each read checks the type. */
#pragma once

#include "backtracer/inspect/runtimes/ruby/layout.h"
#include "backtracer/inspect/scripts/reading.h"

struct ruby {
    struct script_reading *reading;
    struct page_cache *memory;
    struct arena *arena; /* the report's */
    const struct ruby_layout *layout;

    bool names_were_sought;
    uint64_t names;               /* the table from IDs to strings, or 0 */
    struct address_table strings; /* those that have been read */
    struct address_table code;    /* struct ruby_code, by iseq */
    uint64_t instruction;         /* any one. Code is threaded, so it lies in the interpreter */
};

void ruby_deinit(struct ruby *ruby);

/* These give 0 or NULL for what is unreadable, or of another type. */
uint64_t ruby_word(const struct ruby *ruby, uint64_t address);
uint32_t ruby_half_word(const struct ruby *ruby, uint64_t address);
uint64_t ruby_flags(const struct ruby *ruby, uint64_t value);
uint64_t ruby_array_item(const struct ruby *ruby, uint64_t array, uint64_t index);
const char *ruby_string(struct ruby *ruby, uint64_t string);
const char *ruby_id_name(struct ruby *ruby, uint64_t id);
