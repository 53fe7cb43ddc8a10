#include "runtime-hook/report/output.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio_ext.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/option_parser.h"
#include "runtime-hook/state/settings.h"
#include "runtime-hook/sys/files.h"
#include "runtime-hook/sys/sys.h"

/* Containers that share a directory can have the same pid in the same millisecond. */
enum {
    NAME_ATTEMPTS = 100
};

size_t output_resolve_path(char *into, size_t capacity, const char *path)
{
    return line_print(into, capacity, "<%s/>%s", *path == '/' ? "" : settings.start_directory,
                      path);
}

static bool was_stream[STDERR_FILENO + 1];

/* libc opens these streams for writing alone, and only freopen() changes that. */
static bool was_reopened_for_update(int fd)
{
    FILE *stream = fd == STDERR_FILENO ? stderr : stdout;
    return sys_is_readable(stream) && __freadable(stream);
}

bool output_is_still_stream(int fd)
{
    struct stat status;
    long descriptor_flags = SYS(fcntl, fd, F_GETFD);
    if (descriptor_flags < 0)
        return descriptor_flags != -EBADF && was_stream[fd];
    if (SYS(fstat, fd, &status) < 0 || status.st_ino == settings.stream_inodes[fd])
        return true;
    /* dup2 clears close-on-exec, and a log is opened for writing alone, or to append. */
    long flags = S_ISREG(status.st_mode) ? SYS(fcntl, fd, F_GETFL) : O_WRONLY;
    if (flags & O_APPEND)
        return true;
    return (flags & O_ACCMODE) == O_RDWR ? was_reopened_for_update(fd)
                                         : !(descriptor_flags & FD_CLOEXEC);
}

void output_remember_streams(void)
{
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        was_stream[fd] = output_is_still_stream(fd);
}

int output_open(const char *destination, bool is_json, const struct crash_context *context)
{
    int stream = option_stream(destination);
    if (stream >= 0)
        return output_is_still_stream(stream) ? stream : -EBADF;

    /* One byte more than the kernel takes, so that a path that was cut short is refused. */
    char path[PATH_MAX + 1];
    size_t length = output_resolve_path(path, sizeof path, destination);
    int fd = files_open(path, O_WRONLY | O_APPEND | O_CREAT);
    for (int64_t attempt = 0; fd == (attempt ? -EEXIST : -EISDIR) && attempt < NAME_ATTEMPTS;
         attempt++) {
        line_print(path + length, sizeof path - length, "/inquest-%f-%d<-%d>.%s",
                   context->realtime_ns, (int64_t)context->pid, attempt, is_json ? "json" : "txt");
        fd = files_open(path, O_WRONLY | O_APPEND | O_CREAT | O_EXCL);
    }
    return fd;
}

void output_lock(int fd, int64_t until)
{
    while (SYS(flock, fd, LOCK_EX | LOCK_NB) == -EWOULDBLOCK && sys_now() < until)
        sys_sleep(MILLISECONDS(2));
}

bool output_write(int fd, const struct line *line, int64_t until)
{
    for (size_t written = 0; written < line->length;) {
        if (fd < 0 || !sys_poll(fd, POLLOUT, until))
            return false;
        long result = SYS(write, fd, line->bytes + written, line->length - written);
        if (result > 0)
            written += (size_t)result;
        else if ((result != -EAGAIN && result != -EINTR) || sys_now() >= until)
            return false;
    }
    return true;
}
