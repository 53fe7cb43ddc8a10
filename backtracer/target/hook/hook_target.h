/* A target reached through the hook's memory server: our side of protocol/messages.h. */
#pragma once

#include <errno.h>

#include "backtracer/base/buffer.h"
#include "backtracer/base/deadline.h"
#include "backtracer/target/target.h"

/* Where a report may go besides its output. The hook finds each in its own options. */
enum sink {
    SINK_JSON,             /* `json-to`, to append to */
    SINK_SUMMARY,          /* `summary-to`, emptied */
    SINK_OUTPUT_DIRECTORY, /* `output-to`, for `keep` to prune */
    SINK_JSON_DIRECTORY,   /* `json-to`, likewise */
    SINK_CORE_DIRECTORY,
    SINK_MINIDUMP_DIRECTORY,
    SINK_CORE, /* these two are new files in those, opened with O_TMPFILE */
    SINK_MINIDUMP,
    SINK_COUNT
};

enum {
    SINK_NOT_DUMPABLE =
        ECANCELED, /* the error for the last two, if the kernel would give no core */
    HOOK_WRITE_MAX = 128 * 1024,
    HOOK_OPEN_REPORT_BYTE = 1, /* see output.h */
};

enum hook_audience {
    AUDIENCE_OUTPUTS,   /* those that the options name */
    AUDIENCE_CALLER,    /* of the API, who has given a descriptor */
    AUDIENCE_REQUESTER, /* `inquest dump`: see answer.h */
};

struct hook_target {
    struct target target;
    int socket;
    int output; /* where the hook wants the report, or -1 */
    int memory; /* the process's /proc/PID/mem, or negative */
    enum hook_audience audience;
    bool headline_is_out;
    int64_t deadline_ms;      /* if not zero, in place of the option */
    struct deadline deadline; /* for each reply */
    bool lost;                /* the server went away or fell silent: everything fails */
};

enum hook_greeting {
    HOOK_UNDERSTOOD,
    HOOK_ABSENT,
    HOOK_MISMATCHED
};

/* How a backtracer exits, for the hook to say why there is no report. */
enum {
    HOOK_EXIT_OUT_OF_MEMORY = 71,
    HOOK_EXIT_MISMATCH = 76,
};

/* The socket that a hook has started us with, or -1. */
int hook_target_inherited_socket(void);

/*
 * Reads the hello and the crash context, which the arguments that we were started with put at
 * `*address`. A daemon has none, and asks for the hello. On failure, `problem` says what was wrong.
 */
enum hook_greeting hook_target_init(struct hook_target *hook, int socket, const uint64_t *address,
                                    struct buffer *problem);
void hook_target_deinit(struct hook_target *hook);

/* Each returns a descriptor or -errno. A pause stops the deadline, and gives the terminal. */
int hook_target_open_sink(struct hook_target *hook, enum sink sink);
int hook_target_pause(struct hook_target *hook);

/* Has the process write up to HOOK_WRITE_MAX bytes to a stream of its own. 0 or an errno. */
int hook_target_write(struct hook_target *hook, int stream, const char *bytes, size_t size);

/* Tells the hook that the report is out, but that we need the process for a little longer. */
void hook_target_mark_reported(struct hook_target *hook);

/* Tells the hook that the report is out. The process is about to die. */
void hook_target_finish(struct hook_target *hook);
