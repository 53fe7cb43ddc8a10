/* To trust the call site for `lost`, a reader must open the library that enter() may jump to. */
#include "tests/programs/variables/frames.h"

void elsewhere(void);

int *volatile nowhere;
volatile long sink;

APART static void store(int inner)
{
    *nowhere = inner;
}

APART static void enter(int lost)
{
    if (lost < 0) {
        elsewhere();
        return;
    }
    volatile int beside = 2;
    store(1);
    sink = beside;
}

int main(void)
{
    volatile int outer = 3;
    enter(11);
    return outer;
}
