#include "backtracer/symbols/dataflow/sum.h"

/* The machine's arithmetic wraps. */
static int64_t multiply_add(int64_t addend, int64_t first, int64_t second)
{
    return (int64_t)((uint64_t)addend + (uint64_t)first * (uint64_t)second);
}

static void add_term(struct sum *sum, int64_t factor, struct term term)
{
    size_t i = 0;
    while (i < sum->count && (sum->terms[i].atom != term.atom || sum->terms[i].width != term.width))
        i++;
    if (i == SUM_TERMS_MAX) {
        sum->is_unknown = true;
        return;
    }
    if (i == sum->count)
        sum->terms[sum->count++] = (struct term){term.atom, 0, term.width};
    sum->terms[i].factor = multiply_add(sum->terms[i].factor, factor, term.factor);
    if (!sum->terms[i].factor)
        sum->terms[i] = sum->terms[--sum->count];
}

struct sum sum_add(struct sum first, int64_t factor, struct sum second)
{
    for (size_t i = 0; i < second.count; i++)
        add_term(&first, factor, second.terms[i]);
    first.offset = multiply_add(first.offset, factor, second.offset);
    return first.is_unknown || second.is_unknown ? SUM_UNKNOWN : first;
}

struct sum sum_multiply(struct sum first, struct sum second)
{
    if (sum_is_constant(&first))
        return sum_add(sum_constant(0), first.offset, second);
    return sum_is_constant(&second) ? sum_add(sum_constant(0), second.offset, first) : SUM_UNKNOWN;
}

struct sum sum_narrow(struct sum sum, unsigned size, bool is_signed)
{
    if (!size || size >= sizeof(uint64_t) || sum.is_unknown)
        return sum;
    /* Beside a term, an offset such as 0xffffffff is meant to take one away. */
    uint64_t sign = UINT64_C(1) << (8 * size - 1), low = (uint64_t)sum.offset & (2 * sign - 1);
    struct sum narrow = sum_constant(is_signed || sum.count ? (low ^ sign) - sign : low);
    for (size_t i = 0; i < sum.count; i++) {
        sum.terms[i].width = size < sum.terms[i].width ? size : sum.terms[i].width;
        add_term(&narrow, 1, sum.terms[i]);
    }
    return narrow;
}

bool sum_equals(const struct sum *first, const struct sum *second)
{
    struct sum difference = sum_add(*first, -1, *second);
    return sum_is_constant(&difference) && !difference.offset;
}

/* Compilers work in 32 bits on a wider integer that they know to be small. */
bool sum_equals_within(struct sum first, struct sum second, unsigned size)
{
    first = sum_narrow(first, size < 4 ? size : 4, true);
    second = sum_narrow(second, size < 4 ? size : 4, true);
    return sum_equals(&first, &second);
}

struct atom *sum_lone_atom(const struct sum *sum)
{
    bool is_lone = !sum->is_unknown && sum->count == 1 && sum->terms->factor == 1 && !sum->offset;
    return is_lone ? sum->terms->atom : NULL;
}

bool sum_has_atom(const struct sum *sum, const struct atom *atom)
{
    for (size_t i = 0; i < sum->count; i++) {
        if (sum->terms[i].atom == atom)
            return true;
    }
    return false;
}
