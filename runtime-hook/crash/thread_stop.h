/*
 * Stops the other threads without ptrace, by a signal whose handler parks them (see parking.h).
 *
 * The signal is 33. libc keeps it for itself and lets no program block it, so it reaches the
 * threads that block "everything".
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "protocol/dump_request.h"

/*
 * Puts our handler in front of whatever libc has for the signal: glibc changes ids with it, from
 * its first pthread_create on, and musl cancels threads.
 */
void thread_stop_install(void);

/*
 * Returns when all have stopped, when the rest seem unlikely to, or at `until`. The result holds
 * WIRE_THREADS_MISSED and WIRE_THREADS_UNLISTED where they apply. `for_good` is for a crash.
 */
uint32_t thread_stop_all(int64_t until, bool for_good);
