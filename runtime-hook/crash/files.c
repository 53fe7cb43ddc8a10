#include "runtime-hook/crash/files.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "runtime-hook/crash/sys.h"

enum {
    ROOM_NEEDED = 8,
    CLOSE_RANGE_UNSHARE_TABLE = 2
};

static bool may_evict;

void files_allow_eviction(bool allowed)
{
    may_evict = allowed;
}

/* Closing a descriptor can drop a lock or end a connection early, so it is the last resort. */
static void evict(long limit)
{
    long first = limit - ROOM_NEEDED > STDERR_FILENO ? limit - ROOM_NEEDED : STDERR_FILENO + 1;
    /* Where other threads share the table, this closes our copies only. */
    if (SYS(close_range, first, limit - 1, CLOSE_RANGE_UNSHARE_TABLE) == 0)
        return;
    for (long fd = first; fd < limit; fd++)
        SYS(close, fd);
}

/* Whether to try again after `result`. The first cure is a higher limit, the second eviction. */
static bool made_room(long result, int attempt)
{
    if (result != -EMFILE || !may_evict)
        return false;
    long limit = (long)sys_raise_limit(RLIMIT_NOFILE);
    if (attempt > 0) {
        evict(limit);
        may_evict = false; /* a second time, it would close our own */
    }
    return true;
}

int files_open(const char *path, int flags)
{
    for (int attempt = 0;; attempt++) {
        long fd = SYS(openat, AT_FDCWD, path, flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0600);
        if (!made_room(fd, attempt))
            return (int)fd;
    }
}

int files_socket_pair(int ends[2])
{
    for (int attempt = 0;; attempt++) {
        long result = SYS(socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends);
        if (!made_room(result, attempt))
            return (int)result;
    }
}

int files_socket(void)
{
    for (int attempt = 0;; attempt++) {
        long fd = SYS(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (!made_room(fd, attempt))
            return (int)fd;
    }
}

long files_read(const char *path, char *text, size_t capacity)
{
    int fd = files_open(path, O_RDONLY);
    long length = fd;
    if (fd >= 0) {
        length = SYS(read, fd, text, capacity - 1);
        SYS(close, fd);
    }
    text[length > 0 ? length : 0] = '\0';
    return length;
}
