/*
 * Makes the supervisor and its child look like one process to whoever signals them.
 *
 * The two stay in one process group, so the terminal and the rest of a pipeline are as they would
 * be. What was sent to the group has thus reached the child already, and is not sent again.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

struct relay {
    pid_t child;       /* set by the caller, who zeroes the rest */
    bool expects_stop; /* the job was told to stop, or the child stops itself */
    pid_t waker;
    struct relayed {
        siginfo_t forwarded; /* as it came to us, until the child takes it */
        pid_t direct_sender; /* of the last one that came to the child, and not through us */
        int64_t direct_ns;
    } signals[NSIG];
};

/* Whether the child has yet to take a signal of this kind. Ask before its last events are read. */
bool relay_is_pending(const struct relay *relay, int number);

/* Passes on one that we have received, unless the child has it too. */
void relay_forward(struct relay *relay, const siginfo_t *info, bool was_pending);

/* A traced thread is about to take it. True if `info` has been given its real sender back. */
bool relay_see_signal(struct relay *relay, pid_t tid, siginfo_t *info);

/* The child has stopped. If a shell waits to hear that, we stop too, and return once continued. */
void relay_follow_stop(struct relay *relay, int signal);

/* Ends this process with the child's wait status, but leaves no core. */
_Noreturn void relay_follow_end(int status);

/*
 * These go straight to the kernel. If we have the hook preloaded ourselves, it must neither keep a
 * signal open nor report the one that we end with.
 */
uint64_t relay_set_mask(uint64_t blocked);
bool relay_await_signal(siginfo_t *info, int timeout_ms);

/* All but the two that libc keeps for itself. */
#define RELAY_SIGNALS (~(UINT64_C(3) << 31))
