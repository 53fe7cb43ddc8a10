/*
 * A thread that only saves time. Whoever asks for one must be able to do without it.
 *
 * It takes no signal but its own faults, so those that are sent to the process stay with the thread
 * that expects them.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/*
 * False if an inherited seccomp filter would kill for a thread. The first call may fork to find
 * that out, so no other thread may be at work then.
 */
bool helper_thread_is_safe(void);

/* False if it is not safe, or there is no room for it. */
bool helper_thread_start(pthread_t *thread, void *(*run)(void *argument), void *argument);
