/* Asks the hook of a running process for a dump. answer.h is the other end. */
#pragma once

#include <sys/types.h>

#include "backtracer/base/buffer.h"
#include "backtracer/base/deadline.h"
#include "backtracer/target/threads.h"

enum {
    HEAP_TRIES_MAX = 3,
    QUERY_SIZE_MAX = 64 << 20
};

struct dump_request {
    char thread[SELECTOR_SIZE]; /* "", an id, a name or "main" */
    char options[512];          /* as in INQUEST. Only those that shape the report are obeyed */
    bool is_about_heap;
    uint64_t holders_of; /* an address in the object to explain, or 0 */
    bool wants_graph;    /* every object and pointer */
    bool wants_census;   /* totals that another look can be compared with */
    bool is_last_try;    /* so damage to the heap is reported, and not put down to timing */
    bool holds_process;  /* until the report is made, and not only while it is read */
    bool offers_layouts; /* the requester answers a query from its own debug files */
    bool is_kin; /* it began with our seccomp filters, though its ancestry may not show that */
};

/* All that it gets is untrusted. */
struct answer_listener {
    /* Gets the report piece by piece. Returns NULL, or a problem. */
    const char *(*receive)(void *argument, const char *bytes, size_t size);
    void (*show_progress)(void *argument, const char *words); /* may be NULL */
    void *argument;
    /* Needed if the request offers layouts. An empty reply will do. */
    void (*answer_query)(void *argument, const struct buffer *query, struct buffer *reply);
};

enum request_outcome {
    REQUEST_ANSWERED,
    REQUEST_UNHEARD,
    REQUEST_FAILED
};

/*
 * A hook that is busy, or is replaced by an exec, is asked again until the deadline, and one that
 * caught its heap changing is asked a few times more. `problem` says why there is no answer.
 */
enum request_outcome request_ask(pid_t pid, const struct dump_request *request,
                                 const struct answer_listener *listener, struct deadline deadline,
                                 struct buffer *problem);
