#include "calls.h"

static inline __attribute__((always_inline)) void hand_over(int value)
{
    write_null(value + 3); /* @calls_hand_over */
}

APART void relay(int value)
{
    hand_over(value * 5); /* @calls_relay */
}
