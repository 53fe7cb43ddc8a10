/*
 * What the files of this folder share while one value becomes text.
 *
 * Neither the types nor the memory are trusted, and an uninitialised variable is an everyday
 * case. So each loop asks printer_has_room(), and the nesting is capped: whatever the input, a text
 * takes a few thousand steps and about a thousand bytes.
 */
#pragma once

#include "backtracer/symbols/variables/types.h"
#include "backtracer/symbols/variables/value.h"

#define ELLIPSIS "..."
#define OPTIMISED_OUT "<optimised out>"

enum syntax {
    SYNTAX_C,
    SYNTAX_CXX,
    SYNTAX_RUST,
    SYNTAX_OTHER,
};

/* Of the unit that has the type, or else of the one that has the variable. */
enum syntax syntax_of(struct dwarf_entry *type, const struct value_context *context);

/* A value, a part of one, or what one points to. */
struct object {
    struct dwarf_entry type;
    const struct value *held; /* NULL if it is in memory */
    uint64_t at;              /* the offset into `held`, or the address */
};

struct printer {
    struct buffer *text;
    const struct value_context *context;
    enum syntax syntax;
    size_t start; /* of this value in the text */
    int steps;
    /* How many of each are open around what is being printed. */
    int objects, records, pointers;
};

bool printer_has_room(struct printer *printer);

/* Says why the object cannot be read. */
void printer_add_missing(struct printer *printer, struct object object);

/* For a library's type whose members contradict each other, as before it is constructed. */
void printer_add_invalid(struct printer *printer);

/* Follows a string or a sequence that is cut. */
void printer_add_length(struct printer *printer, uint64_t length);

/* Peels the type, and finds its definition. False if it is void, or stays a declaration. */
bool printer_resolve(struct printer *printer, struct dwarf_entry *type);

/* type_size(), with printer_resolve() and what is known of the standard library. */
uint64_t printer_size_of(struct printer *printer, struct dwarf_entry type);

bool object_read(struct printer *printer, struct object object, void *into, size_t size);

/* Of up to 128 bits, which start that many bits into the object. */
bool object_read_bits(struct printer *printer, struct object object, uint64_t first, uint64_t count,
                      unsigned __int128 *bits);

/* An integer or a pointer of up to 64 bits. */
bool object_read_number(struct printer *printer, struct object object, uint64_t *number);

/* Whether all of its `size` bytes are optimised out. */
bool object_is_absent(struct object object, uint64_t size);

/* What a pointer leads to, even if the pointer itself is optimised out. The type is not set. */
bool object_follow(struct printer *printer, struct object pointer, struct object *target);

/* The member's object starts at the byte that holds its first bit. */
bool object_member(struct printer *printer, struct object record, struct type_member *member,
                   struct object *part);

static inline struct object object_at(struct object object, uint64_t offset)
{
    object.at += offset;
    return object;
}

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}
