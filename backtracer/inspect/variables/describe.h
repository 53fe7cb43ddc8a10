/* In a reader: from a frame to its function's DWARF, and from a variable there to its text. */
#pragma once

#include "backtracer/inspect/variables/images.h"
#include "backtracer/symbols/variables/variables.h"

/* Zeroed, it is empty. */
struct description {
    struct buffer name, type, value;
    enum outcome outcome;
};

void description_deinit(struct description *description);

/* Finds the scopes of `first`, and of each later frame of the query that is in the same image. */
void describe_frames_of_image(struct opened_images *images, struct query_frame *first);

/* Sets all but the name. It is final only if it leaves nothing pending (see dwarf_file.h). */
void describe_variable(struct description *description, struct query_frame *frame,
                       const struct variable_entry *variable);
