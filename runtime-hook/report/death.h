/* Dying as the process would have without the hook: the same wait status, the same core. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <ucontext.h>

/* True for a signal that someone sent to PID 1, which the kernel drops where no handler is set. */
bool death_is_spared(const siginfo_t *info);

/* Arranges for the process to die of this signal as soon as its handler returns, if not sooner. */
void death_arrange(const siginfo_t *info, ucontext_t *context);
