/* An expression as it is being built, and how the source would spell each step of it. */
#pragma once

#include "backtracer/base/arena.h"
#include "backtracer/symbols/dwarf/dwarf_file.h"

struct spelling {
    const char *text;
    const char *through; /* the pointer, if the text is only that with a star before it */
    bool is_overloaded;  /* that star is a class's operator, and so this is a reference */

    /* A library's own members are left out: `p->x` is how a std::unique_ptr is used. */
    const char *wrapper; /* the name of the type whose members those are */
    const char *hidden;  /* the latest of them */
};

struct speller {
    struct arena *arena;
    bool is_rust;
    bool is_in_library; /* so its own names are the ones that the line has */
};

/* `record` is the type that has the member. */
struct spelling spell_member(const struct speller *speller, struct spelling object,
                             struct dwarf_entry record, const char *name);
struct spelling spell_element(const struct speller *speller, struct spelling array,
                              const char *index);

/* `index` may be NULL. The text is NULL for a pointer that only a library's own code knows. */
struct spelling spell_target(const struct speller *speller, struct spelling pointer,
                             bool is_reference, const char *index);

/* Whether the pointer that it holds is one that the program uses as if it were the object. */
bool spelling_is_usable_pointer(const struct spelling *pointer);

/* Fit to have a postfix operator after it. */
const char *spell_operand(const struct speller *speller, struct spelling spelling);
