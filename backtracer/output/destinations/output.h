/*
 * Writes rendered text to a descriptor that others may share, and that may be full, non-blocking
 * or broken. Each write is whole lines, and no more than a pipe keeps in one piece. A longer line
 * is safe from other backtracers, which take turns, but not from other writers.
 */
#pragma once

#include <stdbool.h>

#include "backtracer/base/buffer.h"
#include "backtracer/base/deadline.h"

/*
 * Writes `text` from `*written` on, and moves that forward. Returns 0, ETIMEDOUT or the error of
 * write(). SIGPIPE must be blocked or ignored.
 */
int output_write(int fd, const struct buffer *text, size_t *written, struct deadline deadline);

/* Somebody who writes to one of their streams for us: up to HOOK_WRITE_MAX bytes. 0 or an errno. */
struct output_proxy {
    int (*write)(void *owner, int stream, const char *bytes, size_t size);
    void *owner;
    int stream;
};

/* The same, but if `fd` is a socket and the proxy has a function, that does the writing. */
int output_write_by(struct output_proxy proxy, int fd, const struct buffer *text, size_t *written,
                    struct deadline deadline);

/*
 * Only one process at a time writes a report in several parts, so that no part can be taken for
 * another's. The hook asks for this before it writes a first line. False if the wait was in vain.
 */
bool output_open_report(int fd, struct deadline deadline);
void output_close_report(int fd);
