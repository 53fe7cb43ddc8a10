#include "calls.h"

int *volatile nowhere;

APART void write_null(int value)
{
    *nowhere = value; /* @calls_write_null */
}

void write_null_by_alias(int value) __attribute__((alias("write_null")));

__attribute__((used)) static void (*choose(void))(int)
{
    return write_null;
}

void chosen_at_load(int value) __attribute__((ifunc("choose")));
