/*
 * The name, position and address of a frame, as text. Thousands of frames may be at one site, so
 * each is made once and remembered.
 */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/output/text/outline.h"

struct text_cell {
    const char *text;
    size_t length, width;
};

struct frame_cells {
    struct text_cell name;
    struct text_cell position; /* empty if the file is unknown */
    struct text_cell address;
};

struct text_cells {
    const struct view *view;
    char *directory; /* paths are shown relative to it; may be NULL */
    struct address_table remembered;
    size_t made_count;
    size_t generation; /* rises whenever all are forgotten */
    struct arena arena;
};

void text_cells_init(struct text_cells *cells, const struct view *view);
void text_cells_deinit(struct text_cells *cells);

/* The result is valid while the generation lasts. */
const struct frame_cells *text_cells_for(struct text_cells *cells, const struct outline_row *row);

/* Directories are dropped from the start of the path until it fits in `room`, or none is left. */
void text_cells_add_position(struct buffer *into, const struct text_cells *cells,
                             const struct outline_row *row, size_t room);

void text_cells_add_guess(struct buffer *into, const struct view *view, enum frame_trust trust);

/* "function at file:line", or what is known of that, with no line end. */
void text_cells_add_call(struct buffer *into, const struct text_cells *cells,
                         const struct frame *frame);
