#include "backtracer/inspect/poison.h"

#include <stdbool.h>
#include <stddef.h>

#include "backtracer/base/macros.h"

enum {
    OFFSET_MAX = 4096
};

#define FILL(byte) (UINT64_C(0x0101010101010101) * (byte))

static const struct pattern {
    uint64_t word;
    const char *name;
} patterns[] = {
    {0xdeadbeefdeadbeef, "the deadbeef marker"},
    {0xdeadbeedbeadbeef, "V8's pattern for dead memory"},
    {0x1baddead0baddeaf, "V8's pattern for a dead handle"},
    {0xdeaddeaddeaddead, "Go's pattern for a dead stack slot"},
    {FILL(0xa5), "jemalloc's pattern for uninitialised memory"},
    {FILL(0x5a), "jemalloc's pattern for freed memory"},
    {FILL(0xe4), "mozjemalloc's pattern for uninitialised memory"},
    {FILL(0xe5), "mozjemalloc's pattern for freed memory"},
    {FILL(0xd0), "mimalloc's pattern for uninitialised memory"},
    {FILL(0xdf), "mimalloc's pattern for freed memory"},
    {FILL(0xde), "mimalloc's pattern for padding"},
    {FILL(0xbe), "ASan's pattern for uninitialised memory"},
    {FILL(0x55), "ASan's pattern for freed memory"},
    {FILL(0xcd), "CPython's pattern for uninitialised memory, or tcmalloc's for freed"},
    {FILL(0xdd), "CPython's pattern for freed memory"},
    {FILL(0xfd), "CPython's pattern for the bytes around a block"},
    {FILL(0xab), "tcmalloc's or Perl's pattern for uninitialised memory"},
    {FILL(0xef), "Perl's pattern for freed memory"},
    {FILL(0x7f), "PostgreSQL's pattern for freed memory"},
    {FILL(0xfe), "GCC's pattern for an uninitialised variable"},
    {FILL(0xaa), "Clang's pattern for an uninitialised variable"},
};

/* A whole word, an address that arm64 has stripped of its top byte, and an int. */
static const unsigned widths[] = {64, 56, 32};

static bool is_beside(uint64_t value, uint64_t word, uint64_t reach)
{
    return value - word <= reach || word - value <= reach;
}

static bool matches(uint64_t value, uint64_t word, unsigned width)
{
    uint64_t mask = UINT64_MAX >> (64 - width);
    bool is_negative = word >> (width - 1) & 1;
    /* 0x5a5a5a5a is "ZZZZ", and an offset would turn half of that into any other letters. */
    uint64_t reach = width == 32 && !is_negative ? 0 : OFFSET_MAX;
    return is_beside(value, word & mask, reach) ||
           (is_negative && is_beside(value, word | ~mask, reach));
}

const char *poison_name(uint64_t value)
{
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        for (size_t j = 0; j < COUNT_OF(widths); j++) {
            if (matches(value, patterns[i].word, widths[j]))
                return patterns[i].name;
        }
    }
    return NULL;
}
