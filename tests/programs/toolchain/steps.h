#pragma once

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))

extern volatile int steps_taken;

void neighbour(void);
void pay(int amount);

static ALWAYS_INLINE void check_out(int amount)
{
    pay(amount); /* @toolchain_check_out */
    steps_taken++;
}
