/*
 * sigaltstack(), and our own alternate stacks. Ours is in place whenever the program has none, and
 * reads back as none.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Makes this stack ours for the calling thread, until it is given up. It may be NULL. */
void signal_stack_adopt(char *bottom);

/* False if the thread is running on it, and then nobody else may have it. */
bool signal_stack_give_up(void);
