/*
 * The one place that decides whether a number from the target may be shown: a register, or what was
 * used as an address, can hold a piece of a password or a key.
 *
 * Without `memory=yes`, it shows only if it is small, is in or near the process's memory, or is a
 * poison pattern. What would give a withheld number away, such as its distance from something, must
 * be left out with it.
 */
#pragma once

#include "backtracer/inspect/inspection.h"

enum {
    /* So close to a mapping, a number is as good as in it. */
    DISCLOSURE_ADJACENT = 64 * 1024
};

/* These work on any inspection. One that knows less of the process withholds more. */
struct verdict disclosure_of_value(struct inspection *inspection, uint64_t value);

/* For a pc or a return address, which also shows wherever there is code. */
struct verdict disclosure_of_code(struct inspection *inspection, uint64_t address);

struct verdict disclosure_of_signal(struct inspection *inspection,
                                    const struct signal_info *signal);

/* Whether a size that the program computed may be given, rounded as size_text() does. */
bool disclosure_allows_size(const struct inspection *inspection, uint64_t size);

/* The number as a sentence of the report may have it. If it is withheld, a note says why. */
const char *disclosure_words(struct inspection *inspection, struct verdict verdict,
                             uint64_t number);
