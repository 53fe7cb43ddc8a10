/*
 * The messages between the memory server (the crashing thread) and a backtracer.
 *
 * The socket is SOCK_SEQPACKET, so a message arrives whole or not at all. The server sends one
 * hello; from then on the backtracer asks and the server replies. A server replies to an operation
 * that it does not know with ENOSYS, which is how the set can grow.
 */
#pragma once

#include <stdint.h>

#include "protocol/crash_context.h"

enum {
    WIRE_SERVER_FD = 4,
    WIRE_READ_MAX = 64 * 1024,
    WIRE_SPANS_MAX = 64,
    WIRE_THREADS_MAX = 64,
    WIRE_PATH_MAX = 4096,
    WIRE_WRITE_MAX = 128 * 1024,
    /* Whoever has begun a text report and not ended it holds a POSIX lock on this byte of the
     * output. */
    WIRE_OPEN_REPORT_BYTE = 1,
    WIRE_NOT_DUMPABLE = 125, /* ECANCELED: why a core's file is refused */
    /* How a backtracer exits when it cannot understand the hook. The same in every version. */
    WIRE_EXIT_MISMATCH = 76,
    WIRE_EXIT_OUT_OF_MEMORY = 71,
};

/* Carries the report's output as an SCM_RIGHTS descriptor, if there is one. */
struct wire_hello {
    struct wire_header header;
    uint64_t context_address;
    uint8_t reserved[40];
};

enum wire_operation {
    /* Takes up to WIRE_SPANS_MAX spans. Each gets a reply: all of its bytes, or an error. */
    WIRE_READ = 1,
    /* Takes a path with its NUL. The reply carries a read-only descriptor. */
    WIRE_OPEN = 2,
    /* Replies hold up to WIRE_THREADS_MAX wire_threads each, and an empty one ends the list. */
    WIRE_THREADS = 3,
    /*
     * After a crash: the report is out, so the hook need not write its own. Otherwise: we have read
     * what we need, and the threads may resume. No reply.
     */
    WIRE_DONE = 4,
    /* Takes an enum wire_sink. The reply carries its descriptor. */
    WIRE_OPEN_SINK = 5,
    /*
     * The report is out, and a person may want to look around. Takes the pid that may start a
     * debugger. Under `interactive` the deadline stops, and the reply carries the terminal.
     */
    WIRE_PAUSE = 6,
    /*
     * A daemon's handler says this first, and the reply is the hello. A hello that waited in the
     * queue of a stalled daemon would hold the program's output open after its death.
     */
    WIRE_READY = 7,
    /* Each takes bytes for the process to write to that stream, so that they bear its own ids. */
    WIRE_WRITE_STDOUT = 8,
    WIRE_WRITE_STDERR = 9,
    /* The report is out, so the hook need not write its own, however we end. We go on asking. No
     * reply. */
    WIRE_REPORTED = 10,
};

/* The hook finds each in its own options: no path comes from the backtracer. */
enum wire_sink {
    WIRE_SINK_JSON,             /* `json-to`, to append to */
    WIRE_SINK_SUMMARY,          /* `summary-to`, emptied */
    WIRE_SINK_OUTPUT_DIRECTORY, /* `output-to`, for `keep` to prune */
    WIRE_SINK_JSON_DIRECTORY,   /* `json-to`, likewise */
    WIRE_SINK_CORE_DIRECTORY,
    WIRE_SINK_MINIDUMP_DIRECTORY,
    WIRE_SINK_CORE, /* these two are new files in those, with no name yet */
    WIRE_SINK_MINIDUMP,
};

struct wire_request {
    uint32_t operation;
    uint32_t reserved;
    /* Only the part in use is sent. */
    union {
        struct wire_span spans[WIRE_SPANS_MAX];
        char path[WIRE_PATH_MAX];
        char text[WIRE_WRITE_MAX];
        uint32_t number;
    };
};

/* The payload, if any, follows in the same message. */
struct wire_reply {
    int32_t error; /* an errno, or 0 */
    uint32_t reserved;
};

_Static_assert(sizeof(struct wire_hello) == 64, "the wire layout is fixed");
_Static_assert(sizeof(struct wire_request) == 8 + WIRE_WRITE_MAX, "the wire layout is fixed");
_Static_assert(sizeof(struct wire_reply) == 8, "the wire layout is fixed");
