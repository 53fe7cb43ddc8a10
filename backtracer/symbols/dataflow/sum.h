/*
 * A value as a constant plus multiples of atoms, which are values that are not taken apart further.
 * Two sums that are equal stand for the same number, whatever that was.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    SUM_TERMS_MAX = 4
};

struct term {
    struct atom *atom;
    int64_t factor;
    uint8_t width; /* the fewest bytes that it has been cut to on its way */
};

/* Zeroed, it is 0. */
struct sum {
    struct term terms[SUM_TERMS_MAX];
    uint8_t count;
    bool is_unknown; /* then it equals nothing */
    int64_t offset;
};

static const struct sum SUM_UNKNOWN = {.is_unknown = true};

static inline struct sum sum_constant(uint64_t value)
{
    return (struct sum){.offset = (int64_t)value};
}

static inline struct sum sum_of_atom(struct atom *atom)
{
    return (struct sum){{{atom, 1, sizeof(uint64_t)}}, 1};
}

static inline bool sum_is_constant(const struct sum *sum)
{
    return !sum->is_unknown && !sum->count;
}

/* first + factor * second */
struct sum sum_add(struct sum first, int64_t factor, struct sum second);

/* Unknown unless one of them is a constant. */
struct sum sum_multiply(struct sum first, struct sum second);

/* Its low `size` bytes, extended. */
struct sum sum_narrow(struct sum sum, unsigned size, bool is_signed);

bool sum_equals(const struct sum *first, const struct sum *second);

/* The same, for integers of which only `size` bytes count. */
bool sum_equals_within(struct sum first, struct sum second, unsigned size);

/* The atom that is all of it, or NULL. */
struct atom *sum_lone_atom(const struct sum *sum);

bool sum_has_atom(const struct sum *sum, const struct atom *atom);
