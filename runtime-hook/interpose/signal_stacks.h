/*
 * sigaltstack(), and our own alternate stacks. Ours is in place whenever the program has none, and
 * reads back as none.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Makes `stack` ours for the calling thread. It must last until it is given up. */
void signal_stack_adopt(const stack_t *stack);

/* False if the thread is running on it, and then nobody else may have it. */
bool signal_stack_give_up(void);
