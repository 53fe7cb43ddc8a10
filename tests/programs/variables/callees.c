/* Functions that keep no copy of their argument, so that only a call site can tell it. */
#include "tests/programs/variables/frames.h"

APART void fault(void)
{
    *nowhere = 0;
}

APART void forget(int forgotten)
{
    sink = forgotten;
    fault();
    sink = 0;
}

APART void relay(int relayed)
{
    forget(relayed + 1);
}

APART void choose(int chosen)
{
    if (chosen > 20)
        relay(chosen);
    else
        forget(chosen + 2);
}

APART void pong(int ponged)
{
    ping(ponged - 1);
}

APART void ping(int pinged)
{
    if (pinged > 5) {
        pong(pinged);
        return;
    }
    fault();
    sink = 0;
}
