/*
 * sigaltstack(), and our own alternate stacks. Ours is in place whenever the program has none, and
 * reads back as none.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

/*
 * We need little of this. But a program's SA_ONSTACK handler runs here too, in a thread where the
 * program set no stack and expected the use of the thread's own.
 */
enum {
    SIGNAL_STACK_SIZE = 128 * 1024
};

/* Makes `stack` ours for the calling thread. It must last until it is given up. */
void signal_stack_adopt(const stack_t *stack);

/* False if the thread is running on it, and then nobody else may have it. */
bool signal_stack_give_up(void);
