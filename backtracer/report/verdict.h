/*
 * Whether a number that came from the target may be shown. Each such number in a report has a
 * verdict beside it, which inspect/disclosure.h gives and every renderer obeys.
 *
 * A zeroed verdict withholds, so a step that is abandoned discloses nothing.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "backtracer/base/buffer.h"

struct verdict {
    bool is_shown;
    const char *description; /* of one that is withheld, such as "8 bytes of text" */
    const char *poison;      /* the name of the pattern that a shown one matches */
};

/* What stands for the number. NULL if it is shown. */
const char *verdict_withheld(const struct verdict *verdict);

/* Adds "0x10", "0xdeadbeef (the deadbeef marker)" or "<8 bytes of text>". */
void verdict_format(struct buffer *into, const struct verdict *verdict, uint64_t number);
