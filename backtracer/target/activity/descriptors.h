/*
 * What a descriptor of a live target is. It is never opened, which could have effects, and its file
 * system is asked nothing, since that may be what has hung.
 */
#pragma once

#include <limits.h>

#include "backtracer/target/activity/task_files.h"

enum open_kind {
    OPEN_UNKNOWN,
    OPEN_FILE,
    OPEN_PIPE,
    OPEN_TERMINAL,
    OPEN_DEVICE,
    OPEN_SOCKET,
    OPEN_EVENT,
};

struct open_file {
    enum open_kind kind;
    char type[32]; /* a socket's protocol, or what an event is, such as "timerfd" */
    char path[PATH_MAX];
};

/* The caller sets `files` and zeroes the rest. */
struct descriptors {
    const struct task_files *files;
    bool has_tried_calls, may_ask_type, may_ask_protocol;
    uint64_t pipe_mount, socket_mount;
    uint64_t last_mount; /* that a device was asked for, since many threads may wait on one file */
    dev_t last_device;
};

/* Each takes a thread by its own id, and needs the process to be held. */
void descriptors_describe(struct descriptors *descriptors, int32_t tid, int32_t fd,
                          struct open_file *file);

/* Appends the text of its `fdinfo`. */
const char *descriptors_read_info(const struct task_files *files, int32_t tid, int32_t fd,
                                  struct buffer *text);

/* The device that `mountinfo` gives for a mount, or 0. */
dev_t descriptors_device_of(struct descriptors *descriptors, uint64_t mount);

/* Leaves `status` alone on failure. Only the type, inode and size are asked for. */
struct statx;
bool descriptors_status(struct descriptors *descriptors, int32_t tid, int32_t fd,
                        struct statx *status);
