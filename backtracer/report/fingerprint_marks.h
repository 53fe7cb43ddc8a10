/* The functions that go into a fingerprint, each once, and the hash that they go in by. */
#pragma once

#include "backtracer/report/report.h"

enum {
    /* As many as the default limit keeps, so that a report that was read back gives the same. */
    FRAMES_SEARCHED = 47
};

#define FNV_OFFSET UINT64_C(0xcbf29ce484222325)

/* One of the program's own functions: its name, or failing that its place. */
struct mark {
    uint64_t hash;
    bool has_name;
    size_t count;
};

struct marks {
    struct mark at[FRAMES_SEARCHED];
    size_t count;
};

uint64_t fnv_add_text(uint64_t hash, const char *text);
uint64_t fnv_add_number(uint64_t hash, uint64_t number);

/* NULL if the frame must go by its place. */
const char *marks_name_of(const struct frame *frame);

/* The frame is a script's, or has an image. */
void marks_add(struct marks *marks, const struct frame *frame);

void marks_sort(struct marks *marks);

/* Keeps those that were added more than once. False, with no change, if there are none. */
bool marks_keep_cycle(struct marks *marks);

bool marks_are_equal(const struct marks *one, const struct marks *other);
