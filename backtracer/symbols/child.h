/*
 * A forked child with a pipe to its parent, for work that may have to be killed. It dies with its
 * parent, and never jumps back into the parent's guards.
 */
#pragma once

#include <sys/types.h>

/* Returns as fork() does. `*fd` is the child's writing end, and the parent's reading end. */
pid_t child_fork(int *fd);

/* The same with a stream socket, for a child that asks questions. */
pid_t child_fork_with_socket(int *fd);

/* Kills it unless it has ended, and reaps it. */
void child_stop(pid_t pid);
