/*
 * Strings and characters, as literals. What could control a terminal, break a line or reorder one
 * is escaped, as is what is not valid in its encoding.
 */
#pragma once

#include "backtracer/symbols/values/printer.h"

enum string_end {
    STRING_ENDS_AT_LENGTH,
    STRING_ENDS_AT_NUL, /* or at the length, if that comes first */
};

/* `first` is where it starts. Its characters have 1, 2 or 4 bytes. */
void strings_print(struct printer *printer, struct object first, size_t character_size,
                   uint64_t length, enum string_end end);

void strings_add_character(struct buffer *text, uint32_t character, size_t size);

/* 0 unless the type, as declared, is one of characters. */
size_t strings_character_size(struct dwarf_entry type);

/* Of such a type: false for `signed char` and `unsigned char`, which mostly hold small numbers. */
bool strings_is_text(struct dwarf_entry type);

/* Appends the name of a member or an enumerator. False if it has none. */
bool strings_add_name(struct buffer *text, struct dwarf_entry entry);

/* Appends at most `limit` bytes of a name, and an ellipsis if there are more. */
void strings_add_capped(struct buffer *text, const char *name, size_t limit);
