#include "backtracer/output/destinations/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>

#include "backtracer/target/hook/hook_target.h"

enum {
    TURN_BYTE = 0,
    /* Its holder may have only a core dump left to write. */
    OPEN_REPORT_WAIT_MAX_MS = 500,
    TURN_PERCENT = 50, /* of the time that is left */
    TURN_WAIT_MAX_MS = 5000,
    TURN_RETRY_MS = 2
};

/* As many lines as fit in PIPE_BUF. A longer line goes alone, which is its best chance. */
static size_t piece_size(const char *text, size_t size)
{
    if (size <= PIPE_BUF)
        return size;
    const char *newline = memrchr(text, '\n', PIPE_BUF);
    if (!newline)
        newline = memchr(text, '\n', size);
    return newline ? (size_t)(newline - text) + 1 : size;
}

/* Not flock(): processes that inherited one pipe would all hold that lock together. */
static bool set_lock(int fd, off_t byte, short type)
{
    return fcntl(fd, F_SETLK, &(struct flock){.l_type = type, .l_start = byte, .l_len = 1}) == 0 ||
           (errno != EAGAIN && errno != EACCES);
}

/* The holder may be stopped, so in the end we go on without it. */
static bool await_lock(int fd, off_t byte, struct deadline deadline, int64_t longest_ms)
{
    struct deadline share = deadline_share(deadline, TURN_PERCENT);
    struct deadline longest = deadline_after(monotonic_ns(), longest_ms);
    bool is_held;
    while (!(is_held = set_lock(fd, byte, F_WRLCK)) && !deadline_passed(share) &&
           !deadline_passed(longest))
        poll(NULL, 0, TURN_RETRY_MS);
    return is_held;
}

bool output_open_report(int fd, struct deadline deadline)
{
    return await_lock(fd, HOOK_OPEN_REPORT_BYTE, deadline, OPEN_REPORT_WAIT_MAX_MS);
}

void output_close_report(int fd)
{
    set_lock(fd, HOOK_OPEN_REPORT_BYTE, F_UNLCK);
}

static ssize_t write_piece(struct output_proxy proxy, int fd, const char *bytes, size_t size)
{
    if (!proxy.write)
        return write(fd, bytes, size);
    size = MIN(size, HOOK_WRITE_MAX);
    errno = proxy.write(proxy.owner, proxy.stream, bytes, size);
    return errno ? -1 : (ssize_t)size;
}

static int write_pieces(struct output_proxy proxy, int fd, bool is_file, const struct buffer *text,
                        size_t *written, struct deadline deadline)
{
    while (*written < text->length) {
        if (!is_file && !deadline_wait(deadline, fd, POLLOUT))
            return ETIMEDOUT;
        const char *rest = text->bytes + *written;
        size_t size = text->length - *written;
        ssize_t result = write_piece(proxy, fd, rest, is_file ? size : piece_size(rest, size));
        if (result < 0 && errno != EAGAIN && errno != EINTR)
            return errno;
        *written += (size_t)MAX(result, 0);
    }
    return 0;
}

int output_write(int fd, const struct buffer *text, size_t *written, struct deadline deadline)
{
    return output_write_by((struct output_proxy){0}, fd, text, written, deadline);
}

int output_write_by(struct output_proxy proxy, int fd, const struct buffer *text, size_t *written,
                    struct deadline deadline)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return errno;
    if (!S_ISSOCK(status.st_mode))
        proxy.write = NULL;
    if (S_ISREG(status.st_mode))
        return write_pieces(proxy, fd, true, text, written, deadline);
    await_lock(fd, TURN_BYTE, deadline, TURN_WAIT_MAX_MS);
    int error = write_pieces(proxy, fd, false, text, written, deadline);
    set_lock(fd, TURN_BYTE, F_UNLCK);
    return error;
}
