/*
 * Makes the supervisor and its child look like one process to whoever signals them.
 *
 * The two stay in one process group, so the terminal and the rest of a pipeline are as they would
 * be. What was sent to the group has thus reached the child already, and is not sent again. A child
 * that makes a group of its own, as timeout(1) does, gets what the terminal says to ours.
 */
#pragma once

#include "backtracer/target/child/family.h"

struct relay {
    pid_t child;       /* set by the caller, who zeroes the rest */
    bool expects_stop; /* the job was told to stop, or the child stops itself */
    bool had_terminal; /* in a group of its own, when it stopped */
    pid_t waker;
    struct relayed {
        siginfo_t forwarded; /* as it came to us, until the child takes it */
        /* The last one that the child took. Its twin may yet come by the other route. */
        pid_t sender;
        int64_t taken_ns;
        bool was_direct;
        bool was_dropped;  /* since we asked whether one is pending */
        bool has_met_twin; /* the one that is pending in the child has */
    } signals[NSIG];
};

/* Whether the child has yet to take a signal of this kind. Ask before its last events are read. */
bool relay_is_pending(struct relay *relay, int number);

/* Passes on one that we have received, unless the child has it too. */
void relay_forward(struct relay *relay, const siginfo_t *info, bool was_pending);

/* A traced thread is about to take it. One that we forwarded gets its real sender back. */
enum signal_fate relay_see_signal(struct relay *relay, pid_t tid, siginfo_t *info);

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
