/*
 * A thread that loads the leading parts of some sections while its caller inflates another.
 *
 * It changes no result. What it fails to load is left for whoever asks, and it does nothing where
 * memory is short. Like read_ahead.h, it is for workers only.
 */
#pragma once

#include "backtracer/symbols/elf/section.h"

enum {
    SECTION_PREFETCH_MAX = 2
};

struct section_prefetch {
    struct section *section;
    uint64_t end;
};

/* Runs `step`, which must not touch these sections. Loading ends when it does. */
void section_prefetch_during(const struct section_prefetch parts[SECTION_PREFETCH_MAX],
                             void (*step)(void *argument), void *argument);
