/*
 * What a library's type is made of. The names of private members, and the wrappers around them,
 * change from one release to the next. How many pointers and numbers there are does not.
 */
#pragma once

#include "backtracer/symbols/values/printer.h"

enum {
    SHAPE_LEAVES_MAX = 8
};

/* The members that are no records, at any depth, in the order of their declaration. */
struct shape {
    char kinds[SHAPE_LEAVES_MAX + 1]; /* 'p' for a pointer, 'n' for a number, '?' for the rest */
    struct object leaves[SHAPE_LEAVES_MAX];
    const char *names[SHAPE_LEAVES_MAX]; /* never NULL */
};

/* False if there are too many, or a part is only declared. */
bool shape_of(struct printer *printer, struct object record, struct shape *shape);

static inline bool shape_is(const struct shape *shape, const char *kinds)
{
    return strcmp(shape->kinds, kinds) == 0;
}

/* The first type that a template was given. */
bool shape_type_argument(struct dwarf_entry *record, struct dwarf_entry *argument);

/* The outermost namespace around a type, or "". `inner` gets the one right around it. */
const char *shape_namespace(struct dwarf_entry type, const char **inner);

/* Whether `name` is that of the template, with or without arguments. */
bool shape_is_template(const char *name, const char *template);

/* If one member is all that the record holds, as in an atomic or a cell, prints that instead. */
bool shape_print_wrapped(struct printer *printer, struct object record);
