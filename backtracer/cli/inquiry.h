/*
 * One question to the hook of a running process: reach it, send the request, and receive the
 * answer. A hook that is busy, or is replaced by an exec, is asked again until the deadline, and
 * one that caught its heap changing is asked a few times more.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "backtracer/util/buffer.h"
#include "protocol/dump_request.h"

struct inquiry {
    pid_t pid;
    int64_t deadline_ms;              /* may be OPTION_UNLIMITED */
    struct wire_dump_request request; /* its header and its deadline are filled in for you */
    /* Gets the payload of each data record, which is untrusted. Returns NULL, or a problem. */
    const char *(*receive)(void *argument, const char *bytes, size_t size);
    void *argument;
    void (*show_progress)(void *argument, const char *words); /* may be NULL. Untrusted too */
};

enum inquiry_outcome {
    INQUIRY_ANSWERED,
    INQUIRY_NO_HOOK, /* the process was left alone */
    INQUIRY_FAILED,
};

/* Without an answer, `problem` says why, in words that follow "cannot dump process 12: ". */
enum inquiry_outcome inquiry_run(const struct inquiry *inquiry, struct buffer *problem);

/* Takes a command's arguments, which must be one process id, or ends it with status 2. */
struct flags;
pid_t inquiry_take_pid(const struct flags *flags, char **arguments);
