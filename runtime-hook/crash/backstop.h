/*
 * Keeps the crash path from being trapped in a system call. It takes over SIGALRM, SIGSYS and the
 * real-time timer, so it is only for a process that will not run again.
 */
#pragma once

#include <stdint.h>

/*
 * From `when` on, every call that blocks fails with EINTR. From now on, a call that a seccomp
 * filter traps fails with ENOSYS, where it would have killed us with the wrong signal.
 */
void backstop_interrupt_from(int64_t when);

/* For the child: dies of SIGALRM at `when`, whether or not it has exec'd. */
void backstop_kill_self_at(int64_t when);

/* Exits with `status` if the process is still alive in a moment. SIGALRM must be unblocked. */
void backstop_exit_soon(int status);
