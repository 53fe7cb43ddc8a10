/* One line on stderr that says how far the reading has got, if stderr is a terminal. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct progress {
    bool is_watched;
    int width;       /* of what is on the screen */
    int64_t next_ns; /* it is not drawn again before this */
};

void progress_init(struct progress *progress);

/* `total` is 0 if it is not known. */
void progress_show(struct progress *progress, uint64_t done, uint64_t total, size_t reports);

/* For before anything else is written. */
void progress_clear(struct progress *progress);
