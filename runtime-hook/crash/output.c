#include "runtime-hook/crash/output.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio_ext.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/option_parser.h"
#include "runtime-hook/crash/files.h"
#include "runtime-hook/crash/sys.h"
#include "runtime-hook/settings.h"

/* Containers that share a directory can have the same pid in the same millisecond. */
enum {
    NAME_ATTEMPTS = 100
};

void output_resolve_path(struct line *line, const char *path)
{
    if (*path != '/' && *settings.start_directory)
        line_format(line, "%s/", settings.start_directory);
    line_format(line, "%s", path);
}

static int create_in_directory(struct line *path, bool is_json, int32_t pid, int64_t realtime_ns)
{
    line_format(path, "/inquest-");
    line_add_time(path, realtime_ns, true);
    line_format(path, "-%d", (int64_t)pid);
    size_t stem_length = path->length;
    int fd = -EEXIST;
    for (int64_t attempt = 0; fd == -EEXIST && attempt < NAME_ATTEMPTS; attempt++) {
        path->length = stem_length;
        if (attempt)
            line_format(path, "-%d", attempt);
        line_format(path, is_json ? ".json" : ".txt");
        fd = files_open(path->bytes, O_WRONLY | O_APPEND | O_CREAT | O_EXCL);
    }
    return fd;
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
    struct stat status = {0};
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

int output_open(const char *destination, bool is_json, int32_t pid, int64_t realtime_ns)
{
    int stream = option_stream(destination);
    if (stream >= 0)
        return output_is_still_stream(stream) ? stream : -EBADF;

    /* One byte more than the kernel takes, so that a path that was cut short is refused. */
    char storage[PATH_MAX + 1];
    struct line path = LINE_IN(storage);
    output_resolve_path(&path, destination);
    int fd = files_open(path.bytes, O_WRONLY | O_APPEND | O_CREAT);
    return fd == -EISDIR ? create_in_directory(&path, is_json, pid, realtime_ns) : fd;
}

void output_lock(int fd, int64_t until)
{
    while (SYS(flock, fd, LOCK_EX | LOCK_NB) == -EWOULDBLOCK && sys_now() < until)
        sys_sleep(sys_now() + MILLISECONDS(2));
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
