/*
 * Inquest: stacks from a program that has not crashed. For C and C++.
 *
 * Link with -linquest (pkg-config: inquest). That also turns on crash reports, as preloading does;
 * with INQUEST=enable=no they are off, and these functions still work.
 *
 * Unless a function says otherwise:
 * - an int result is 0, or -1 with errno set;
 * - any number of threads may call it at once, and so may the child of a fork;
 * - it is not safe in a signal handler;
 * - it keeps no pointer that it is given, and closes no descriptor.
 */
#ifndef INQUEST_H
#define INQUEST_H

#include <stddef.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* Captures */

/*
 * Stores the calling thread's return addresses in `frames`, innermost first, and returns how many.
 * Frame 0 is in the caller. The first `skip` are left out and at most `max` are stored, so the
 * result is exactly that slice of the whole stack; 0 if the stack ends before it. Nothing past the
 * result is written, and `frames` may be NULL if `max` is 0. Inquest's own frames never count.
 *
 * It follows unwind tables, so it needs no frame pointers, and it passes through signal frames.
 * The cost grows with skip + max, and not with the depth of the stack.
 *
 * The first call loads libunwind.so.8, privately (on arm64 it uses glibc's backtrace). While that
 * fails, calls return 0 with errno ELIBACC; otherwise errno is kept. It is no cancellation point.
 * Not for a signal handler that may have interrupted malloc or the dynamic loader, nor for the
 * child of a fork while other threads were capturing. A malloc may call it: a capture inside
 * another on the same thread returns 0.
 *
 * A library may be closed and another loaded in its place. Only where both calls go past the hook
 * may captures through the new one be wrong or fault, until the program next calls dlopen() or
 * dlclose() in the usual way. libc's own calls do, as for iconv's modules, and so do calls through
 * pointers that dlsym() found in libc itself, as an FFI's may be.
 */
size_t inquest_capture(void **frames, size_t skip, size_t max);

/*
 * The same, from frame pointers: several times faster, with no library, and async-signal-safe.
 * It keeps errno.
 *
 * Frame 0 is always right, and the rest as far as the code has -fno-omit-frame-pointer. From the
 * first function without, frames may be missing or wrong, but it does not fault. A function that a
 * signal interrupted is missing, since it has made no call. On an alternate signal stack or a
 * coroutine's it costs a system call for each page of stack that it reads.
 */
size_t inquest_capture_fast(void **frames, size_t skip, size_t max);

/*
 * Returns `count` captured frames as text, a line for each frame and inlined call with recursion
 * folded, for the caller to free(); or NULL with errno. With `count` 0 the text is empty and
 * `frames` may be NULL.
 *
 * The frames may come from any thread and any earlier time, if their libraries are still loaded.
 * The work is done in another process and takes milliseconds; no other thread is stopped.
 *
 * EINVAL: `frames` is NULL. E2BIG: over 65536 frames. Otherwise as inquest_dump().
 */
char *inquest_symbolize(void *const *frames, size_t count);

/* Dumps */

/*
 * Writes a report with the stack of thread `tid` (as from gettid), or of all threads if it is 0,
 * to `fd`, and returns once it is written. INQUEST sets its format and deadline.
 *
 * The other threads stop while the stacks are read, and a sleep, poll or timed wait in one of them
 * may fail with EINTR. Calls from several threads take turns.
 *
 * ESRCH: this process has no such thread. EBADF: `fd` is not open for writing. With either, nothing
 * was stopped. EIO: the report could not be made or written, or another thread tried to exec.
 * EBUSY: no turn came in a minute. Any other is from starting the backtracer, such as ENOENT,
 * EMFILE or EAGAIN.
 */
int inquest_dump(pid_t tid, int fd);

/* Annotations */

/*
 * Sets a key and value that every report will show. Both are copied. A NULL `value` removes the
 * key, if it is there. A report that interrupts the call shows the old value or the new.
 *
 * EINVAL: `key` is NULL or empty. E2BIG: the key is over 63 bytes, or the value over 255.
 * ENOSPC: 64 other keys are set. ENOMEM. After a failure, the key is as it was.
 */
int inquest_annotate(const char *key, const char *value);

/* Journals */

/*
 * A journal follows one task from thread to thread. A report shows the journals that its crashed,
 * stalled or selected threads hold.
 *
 * It keeps its first entry and the latest 7, each with up to 24 frames, and counts the rest. Names
 * and labels are copied, and cut to 47 bytes; NULL is empty. In the child of a fork, a journal has
 * no holder until it is marked.
 */
typedef struct inquest_journal inquest_journal;

/* Marks the first entry, "open". NULL with ENOMEM, or with ENOSPC if 1048576 are open. */
inquest_journal *inquest_journal_open(const char *name);

/*
 * Records `label`, the calling thread and its stack, as inquest_capture() finds it. That thread now
 * holds the task. Threads may mark one journal at once. A NULL journal is ignored.
 */
void inquest_journal_mark(inquest_journal *journal, const char *label);

/*
 * Writes a report of the entries to `fd`, with symbols. It stops no other thread.
 * EINVAL: `journal` is NULL. Otherwise as inquest_dump().
 */
int inquest_journal_print(const inquest_journal *journal, int fd);

/* Frees it. No other call on it may be running, or follow. NULL is ignored. */
void inquest_journal_close(inquest_journal *journal);

/* Watchdogs */

/*
 * A watchdog reports the stack of a thread that has stopped beating, once for each stall, to where
 * crash reports go. As with inquest_dump(), a sleep or poll in any thread may then fail with EINTR.
 *
 * One thread, with all signals blocked, runs while there is something to watch. A watchdog whose
 * thread has exited is silent until it is stopped. So is one that a forked child has inherited.
 * The functions that take a watchdog may be called from any thread, and ignore NULL.
 */
typedef struct inquest_watchdog inquest_watchdog;

/*
 * Watches the calling thread, from now. The name is copied, and cut to 47 bytes.
 * NULL with EINVAL if `stall_ms` is 0, ENOSPC if there are 4096, or ENOMEM or EAGAIN.
 */
inquest_watchdog *inquest_watchdog_start(const char *name, unsigned stall_ms);

/* Says that the thread is making progress. It is one store, and async-signal-safe. */
void inquest_watchdog_beat(inquest_watchdog *watchdog);

/* The thread is not watched until its next beat. It is one store, and async-signal-safe. */
void inquest_watchdog_idle(inquest_watchdog *watchdog);

/* Frees it, once any report of it that has begun is written. No other call on it may follow. */
void inquest_watchdog_stop(inquest_watchdog *watchdog);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
