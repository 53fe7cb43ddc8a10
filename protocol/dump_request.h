/*
 * How `inquest dump` reaches a hook, which has no thread and no descriptor to listen with.
 *
 * The command listens on an abstract SOCK_SEQPACKET socket and queues the request signal, with a
 * `struct wire_siginfo`. The hook connects, checks who listens, and reads one request. Then it runs
 * its own backtracer, which sends the report as records. The requester never meets the memory
 * server.
 *
 * The hook's child holds the connection open until it exits, and signals nobody. So the command
 * waits for the hang-up and signals once more, with no nonce, and the hook reaps the child.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "protocol/crash_context.h"
#include "protocol/sleeping_call.h"

/* Followed by the nonce in lower-case hex, and no NUL. */
#define REQUEST_SOCKET_PREFIX "inquest-dump-"

enum {
    REQUEST_TAG = WIRE_MAGIC + 1,
    /* Neither does anything to a running process by default, so one may meet an exec. */
    REQUEST_SIGNAL = SIGURG,
    /*
     * Caught only once the program blocks or ignores the other. It is not SIGWINCH, because a stray
     * one of those shuts down Apache and nginx's workers.
     */
    REQUEST_SPARE_SIGNAL = SIGCONT,
    /* The hook stops threads with it. No requester sends it, but a handler hints at a hook. */
    STOP_SIGNAL = 33,
    DUMP_RECORD_MAX = 32 * 1024, /* with its type */
};

/* The start of a siginfo. The kernel passes on no more than these 48 bytes. */
struct wire_siginfo {
    int32_t number;
    int32_t tag;          /* si_errno: REQUEST_TAG */
    int32_t code;         /* SI_QUEUE */
    uint32_t sleep_count; /* its voluntary switches, while `asleep_ms` holds; 0 if unknown */
    uint32_t asleep_ms;   /* for how long the thread has slept, rounded up; 0 if that is unknown */
    uint32_t call_digest; /* sleeping_call_digest(); 0 if the call is unknown */
    uint64_t nonce;
    /* The two parts of a system call that the kernel overwrites as it delivers a signal. */
    int64_t call_number;
    uint64_t first_argument;
};

static inline bool is_request_signal(const siginfo_t *info)
{
    return info->si_code == SI_QUEUE && info->si_errno == REQUEST_TAG;
}

enum heap_request_flags {
    HEAP_WITH_GRAPH = 1 << 0,     /* every object and pointer, besides the findings */
    HEAP_LAST_TRY = 1 << 1,       /* report damage, in place of DUMP_RECORD_AGAIN */
    DUMP_HOLDS_PROCESS = 1 << 2,  /* of either kind: it stays stopped until the answer is sent */
    HEAP_OFFERS_LAYOUTS = 1 << 3, /* the requester answers DUMP_RECORD_QUERY */
    HEAP_WITH_CENSUS = 1 << 4,    /* which the graph always has */
};

struct wire_dump_request {
    struct wire_header header;
    uint32_t kind;        /* WIRE_KIND_DUMP or WIRE_KIND_HEAP */
    uint32_t deadline_ms; /* 0 for none */
    char thread[32];      /* "", an id, a name or "main" */
    char options[512];    /* as in INQUEST. Only those that shape the report are obeyed */
    uint64_t holders_of;  /* an address in the object to explain, or 0 */
    uint32_t heap_flags;
    char thread_rest[353]; /* what `thread` has no room for */
    uint8_t reserved[91];
};

/* The first byte of each message from the process. */
enum dump_record {
    DUMP_RECORD_DATA = 'd',     /* a piece of the report, which is JSON */
    DUMP_RECORD_END = 'z',      /* the report is whole */
    DUMP_RECORD_ERROR = 'e',    /* there will be none; the text says why */
    DUMP_RECORD_BUSY = 'b',     /* signal again in a moment */
    DUMP_RECORD_PROGRESS = 'p', /* a few words on how far it has got */
    DUMP_RECORD_AGAIN = 'a',    /* the heap may only have been caught changing: ask anew */
    /* A piece of a query about types, which an empty one ends. The reply is DATA, then END. */
    DUMP_RECORD_QUERY = 'q',
};

_Static_assert(sizeof(struct wire_siginfo) == 48, "the wire layout is fixed");
_Static_assert(sizeof(struct wire_dump_request) == 1024, "the wire layout is fixed");
