#include "backtracer/render/output.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>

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

int output_write(int fd, const char *text, size_t size, struct deadline deadline)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return errno;
    bool is_file = S_ISREG(status.st_mode);
    while (size) {
        if (!is_file && !deadline_wait(deadline, fd, POLLOUT))
            return ETIMEDOUT;
        ssize_t written = write(fd, text, is_file ? size : piece_size(text, size));
        if (written < 0 && errno != EAGAIN && errno != EINTR)
            return errno;
        text += MAX(written, 0);
        size -= (size_t)MAX(written, 0);
    }
    return 0;
}
