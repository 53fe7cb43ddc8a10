/*
 * A located value: its type, and where its bytes are. They lie in the process's memory, or were
 * assembled from registers and constants, and then some may be missing.
 *
 * Like all that reads DWARF, a text is final only if making it left nothing pending (see
 * dwarf_file.h). The caller sees to that, and asks again.
 */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/base/page_cache.h"
#include "backtracer/symbols/dwarf/source_lookup.h"

struct value {
    struct dwarf_entry type; /* as declared, so not peeled */
    uint64_t address;        /* of its first byte, if it is in memory */
    bool is_in_memory;

    /* Otherwise `size` bytes, and as many of a mask, which has a bit set for each that is known. */
    const uint8_t *bytes, *known;
    size_t size;
    const struct implicit_pointer *pointers; /* their bytes are not known */
    size_t pointer_count;
};

/* A pointer that the optimiser has removed, though what it pointed to can still be told. */
struct implicit_pointer {
    uint64_t position;     /* of the pointer in its value, in bytes */
    struct value referent; /* the whole variable. A string literal's type is zeroed */
    uint64_t offset;       /* into that */
};

/* What a value is read against. */
struct value_context {
    struct page_cache *memory;
    /* Appends "function" or "variable+8". False, with nothing appended, if no symbol is there. */
    bool (*name_address)(void *owner, uint64_t address, struct buffer *name);
    void *owner;
    struct source_lookup *lookup; /* of the image that the variable is in */
    struct source_unit *unit;
    /* Of an array whose length is not a constant. False if that cannot be told. */
    bool (*count_elements)(void *owner, struct dwarf_entry *subrange, uint64_t *count);
};

/* False if any of those bytes is unreadable, or not known. */
bool value_read(const struct value *value, const struct value_context *context, uint64_t offset,
                void *into, size_t size);

/* Appends the value as a person reads it. False if none of it is known: then it has no text. */
bool value_format(struct buffer *text, const struct value *value,
                  const struct value_context *context);

/* Appends the type of a variable or member, as its language spells it. */
void type_name_format(struct buffer *text, struct dwarf_entry variable,
                      const struct value_context *context);
