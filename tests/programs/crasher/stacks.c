/* Kinds of crash, and modifiers, whose stacks are hard to unwind or to name. */
#include <stdlib.h>
#include <time.h>

#include "tests/programs/crasher/crasher.h"

static void (*volatile target)(void);
static volatile int calls;

STEP(call_null)
{
    target(); /* @call_null */
    calls++;
}

STEP(call_data)
{
    static char data[64] = "not code";
    target = (void (*)(void))data;
    target(); /* @call_data */
    calls++;
}

OPAQUE static void store_at_once(int *place)
{
    *place = 0; /* @store_at_once */
}

STEP(first_byte)
{
    store_at_once(nowhere); /* @first_byte */
}

OPAQUE _Noreturn static void never_returns(void)
{
    for (;;)
        *(volatile int *)nowhere = 1;
}

/* The return address is past the end of this function. */
STEP(noreturn_call)
{
    calls++;
    never_returns(); /* @noreturn_call */
}

/* The coarse clock needs no system call on any clock source. */
STEP(in_vdso)
{
    clock_gettime(CLOCK_REALTIME_COARSE, (struct timespec *)nowhere); /* @in_vdso */
}

__attribute__((always_inline)) static inline void inner_inline(void)
{
    *(volatile int *)nowhere = 2; /* @inner_inline */
}

__attribute__((always_inline)) static inline void outer_inline(void)
{
    inner_inline(); /* @outer_inline */
    calls++;
}

STEP(inlined_write)
{
    outer_inline(); /* @inlined_write */
    calls++;
}

OPAQUE static void descend(long levels, char **rest)
{
    if (levels > 1)
        descend(levels - 1, rest); /* @descend */
    else
        proceed(rest);
    calls++;
}

/* Puts that many frames of descend() on the stack. */
STEP(at_depth)
{
    descend(atol(argument), rest);
}

STEP(overflow_stack)
{
    descend(__LONG_MAX__, rest);
}
