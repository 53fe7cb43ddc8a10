/*
 * From an object of a known type to the member or element that lies at some distance into it. It
 * is final only if it leaves nothing pending (see dwarf_file.h).
 */
#pragma once

#include "backtracer/symbols/dataflow/sum.h"
#include "backtracer/symbols/dwarf/source_lookup.h"
#include "backtracer/symbols/expression/spelling.h"

enum {
    PATH_EFFORT_MAX = 1 << 14, /* types, members and sums that are looked at */
    PATH_DEPTH_MAX = 32,
};

/* What is sought there. */
struct goal {
    enum {
        GOAL_ANYTHING,
        GOAL_POINTER,
        GOAL_INTEGER,
        GOAL_START,  /* the outermost member or element that begins there */
        GOAL_RECORD, /* one of the type that is called `record` */
    } kind;
    unsigned size; /* of the access; 0 if it is not known */
    const char *record;
    uint32_t bits;  /* as in flow.h */
    bool is_signed; /* the access extends a sign, so it is to no floating-point member */

    /* What is then sought through the pointer, which tells the members of a union apart. */
    const struct goal *next;
    struct sum next_distance;
};

/* From worst to best. */
enum fit {
    FIT_NONE,
    FIT_POINTER, /* the type does not explain the access, so only the pointer has a name */
    FIT_PART,    /* the access is to a part of what is named, or to more */
    FIT_EXACT,
};

struct path {
    enum fit fit;
    struct spelling spelling;
    struct dwarf_entry type; /* its file is NULL for void */

    const char *pointer; /* the last that was followed, or NULL */
    struct sum pointer_value;
    const char *bytes; /* with FIT_POINTER: the memory, in terms of the pointer alone. Or NULL */
    bool is_pointer_vtable; /* then `pointer` is the object that has it */

    bool is_vtable;           /* the path ends at the object's pointer to it */
    struct dwarf_entry owner; /* the outermost class that begins with that pointer */
    bool is_method;           /* the path ends in a vtable, and its text is a whole call */
};

struct path_finder {
    struct speller speller;
    struct source_lookup *source;
    size_t effort, searches;
    bool has_unnamed_index;
    /* NULL if the number has no name. */
    const char *(*name_integer)(struct path_finder *finder, const struct sum *number);
};

static inline struct path path_fitting(struct path path, enum fit fit)
{
    path.fit = fit;
    return path;
}

/* The entry's peeled type, and the definition of one that is only declared. False for void. */
bool path_type_of(struct path_finder *finder, struct dwarf_entry entry, struct dwarf_entry *type);

struct path path_into(struct path_finder *finder, struct path object, struct sum distance,
                      struct goal goal);

/* The same from where a pointer points. `value` is the pointer's. */
struct path path_through(struct path_finder *finder, struct path pointer, const struct sum *value,
                         struct sum distance, struct goal goal);
