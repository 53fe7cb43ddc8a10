#include "backtracer/output/destinations/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>

#include "backtracer/target/hook/hook_target.h"

enum {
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
static bool set_lock(int fd, short type)
{
    return fcntl(fd, F_SETLK, &(struct flock){.l_type = type, .l_len = 1}) == 0 ||
           (errno != EAGAIN && errno != EACCES);
}

/* The holder may be stopped, so in the end we write out of turn. */
static void await_turn(int fd, struct deadline deadline)
{
    struct deadline share = deadline_share(deadline, TURN_PERCENT);
    struct deadline longest = deadline_after(monotonic_ns(), TURN_WAIT_MAX_MS);
    while (!set_lock(fd, F_WRLCK) && !deadline_passed(share) && !deadline_passed(longest))
        poll(NULL, 0, TURN_RETRY_MS);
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
    await_turn(fd, deadline);
    int error = write_pieces(proxy, fd, false, text, written, deadline);
    set_lock(fd, F_UNLCK);
    return error;
}
