/* Tells the SIGABRT of libc's abort(), after which there is no way back, from any other. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <ucontext.h>

bool abort_has_raised(const siginfo_t *info, const ucontext_t *context);
