/* With outer.c, a stack that every toolchain must describe alike: two units, two inlined calls. */
#include "tests/programs/toolchain/steps.h"

int *volatile nowhere;
volatile int steps_taken;

static ALWAYS_INLINE void store(int value)
{
    *nowhere = value; /* @toolchain_store */
}

/* A stripped file keeps this name if it is exported, and `settle` lies next to it. */
NEVER_INLINE void neighbour(void)
{
    steps_taken += 7;
}

static NEVER_INLINE void settle(int amount)
{
    store(amount); /* @toolchain_settle */
    steps_taken++;
}

NEVER_INLINE void pay(int amount)
{
    neighbour();
    settle(amount); /* @toolchain_pay */
    steps_taken++;
}
