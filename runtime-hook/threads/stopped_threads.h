/*
 * Where stopped threads wait. Each one describes itself in a record on its own stack, links that
 * into a list and sleeps, so any number can stop without an allocation or a lock.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

#include "protocol/crash_context.h"

struct stopped_thread {
    struct stopped_thread *earlier;
    _Atomic uint32_t released;
    struct wire_thread record;
};

/* Empties the list, and enters the calling thread without putting it to sleep. */
void stopped_threads_open(struct stopped_thread *self, const ucontext_t *context);

/*
 * The kernel discards an ignored signal only if the thread that it aims at does not block it, and
 * would otherwise wake one that was left asleep. Until the list is closed, no thread in it does.
 */
void stopped_threads_leave_ignored_signals_alone(const ucontext_t *context);

/* Takes no more threads, and wakes those that it has if `release` says so. */
void stopped_threads_close(bool release);

/* Enters the calling thread and sleeps. False if the list is closed. `flags`: wire_thread_flags. */
bool stopped_threads_enter(const ucontext_t *context, uint32_t flags);

/* The list ends with the thread that opened it. */
const struct stopped_thread *stopped_threads_latest(void);

uint32_t stopped_threads_count(void);

/* Waits for `count` threads in all. True if `timeout` ran out while they were still arriving. */
bool stopped_threads_await_more(uint32_t count, int64_t timeout);
