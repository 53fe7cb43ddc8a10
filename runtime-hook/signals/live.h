/*
 * A report on a process that goes on living. Its threads stop only until the backtracer has read
 * their stacks; symbols and rendering come after. Unlike a crash, it leaves nothing changed.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <ucontext.h>

#include "protocol/crash_context.h"

enum {
    LIVE_TO_OUTPUT = -1
};

struct live_request {
    enum wire_kind kind;
    uint32_t flags;       /* wire_context_flags */
    int output;           /* a descriptor that stays the caller's, or LIVE_TO_OUTPUT: `output-to` */
    int32_t selected_tid; /* 0 for all threads */
    struct wire_span subject; /* see enum wire_kind */
    int64_t deadline_ms;      /* 0 for that of the options */
    int exit_signal; /* of its intermediate: STOP_SIGNAL, if nobody will wait or signal again */
    /* If set, there is a report only if this holds `expected` once the threads have stopped. */
    const _Atomic uint64_t *condition;
    uint64_t expected;
};

/* sandbox_try_calls(), once it has worked. */
long live_try_calls(void);

/* From a handler that holds the report lock. Returns before the report is written: 0 or -errno. */
int live_report_from_handler(const struct live_request *request, const ucontext_t *context);

/* From anywhere else. Returns 0 once the report is written, or -errno: ECANCELED by `condition`. */
int live_report_and_wait(struct live_request *request);

/* The same for the API: to a descriptor of the caller's. Returns 0, or -1 with errno set. */
int live_report_to(int fd, enum wire_kind kind, int32_t selected_tid, const void *subject,
                   size_t size);

/* Around an exec, which a signal of ours that was still on its way could kill. */
void live_before_exec(void);
void live_after_exec(void);
