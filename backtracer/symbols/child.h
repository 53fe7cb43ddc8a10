/*
 * A forked child with a pipe to its parent, for work that may have to be killed. It dies with its
 * parent, and never jumps back into the parent's guards.
 */
#pragma once

#include <sys/types.h>

/* Returns as fork() does. `*fd` is the child's writing end, and the parent's reading end. */
pid_t child_fork(int *fd);

/* Kills it unless it has ended, and reaps it. */
void child_stop(pid_t pid);
