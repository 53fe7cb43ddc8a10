/*
 * Stops the other threads without ptrace, by a signal whose handler parks them (see parking.h).
 *
 * The signal is 33. libc keeps it for itself and lets no program block it, so it reaches the
 * threads that block "everything".
 */
#pragma once

#include <stdint.h>

enum {
    STOP_SIGNAL = 33
};

/*
 * Returns when all have stopped, when the rest seem unlikely to, or at `until`. The result holds
 * WIRE_THREADS_MISSED and WIRE_THREADS_UNLISTED where they apply.
 */
uint32_t thread_stop_all(int64_t until);
