/*
 * Keeps the crash path from being trapped in a system call. It takes over SIGALRM, SIGSYS and the
 * real-time timer, so it is only for a process that will not run again.
 */
#pragma once

#include <stdint.h>

/* What a shell adds to the number of a fatal signal, and PID 1 exits with in place of dying. */
enum {
    SHELL_SIGNAL_STATUS = 128
};

/*
 * From `when` on, every call that blocks fails with EINTR, and a quarter of a second later the
 * process dies of `fatal_signal`. From now on, a call that a seccomp filter traps fails with
 * ENOSYS, where it would have killed us with the wrong signal.
 */
void alarm_interrupt_from(int64_t when, int fatal_signal);

/* For the child: dies of SIGALRM at `when`, whether or not it has exec'd. */
void alarm_kill_self_at(int64_t when);

/* Brings that death forward to a moment from now. SIGALRM must be unblocked. */
void alarm_die_soon(void);
