/* An object of any type, and the two ways in which one leads to others: pointers and sequences. */
#pragma once

#include "backtracer/symbols/values/printer.h"

void format_object(struct printer *printer, struct object object);

/* The address, and " -> " with what is there. `target` is NULL where that is not to be shown. */
void format_pointer(struct printer *printer, struct object pointer,
                    const struct dwarf_entry *target);

/* For a string or a sequence whose length cannot be read: where it starts, if that can. */
void format_unmeasured(struct printer *printer, struct object pointer);

/* That many objects like `first`, one after another. */
void format_sequence(struct printer *printer, struct object first, uint64_t length);

/* The frame of a sequence, for one whose elements are found in another way. */
struct sequence {
    uint64_t length, next;
};

/* True if element `next - 1` is to be printed now. At the end, it closes the sequence. */
bool format_next_element(struct printer *printer, struct sequence *sequence);
