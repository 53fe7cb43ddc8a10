#include "runtime-hook/sys/files.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "runtime-hook/sys/sys.h"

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

/* For a full table, the first cure is a higher limit and the second is eviction. */
static int make(long number, long a, long b, long c, long d)
{
    const struct system_call call = {number, {a, b, c, d}};
    for (bool has_raised_limit = false;; has_raised_limit = true) {
        long result = sys_call(&call);
        if (result != -EMFILE || !may_evict)
            return (int)result;
        long limit = (long)sys_raise_limit(RLIMIT_NOFILE);
        if (has_raised_limit) {
            evict(limit);
            may_evict = false; /* a second time, it would close our own */
        }
    }
}

int files_open(const char *path, int flags)
{
    return make(SYS_openat, AT_FDCWD, (long)path, flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0600);
}

int files_socket_pair(int ends[2])
{
    return make(SYS_socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, (long)ends);
}

int files_connect(const struct sockaddr_un *address, size_t path_size)
{
    int fd = make(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, 0);
    long result =
        fd < 0 ? fd : SYS(connect, fd, address, offsetof(struct sockaddr_un, sun_path) + path_size);
    if (result == 0)
        return fd;
    files_close(fd);
    return (int)result;
}

void files_close(int fd)
{
    if (fd >= 0)
        SYS(close, fd);
}

long files_read(const char *path, char *text, size_t capacity)
{
    int fd = files_open(path, O_RDONLY);
    long length = fd < 0 ? fd : SYS(read, fd, text, capacity - 1);
    files_close(fd);
    text[length > 0 ? length : 0] = '\0';
    return length;
}
