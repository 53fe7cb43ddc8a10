/* mlockall(), which would count our memory against the program's RLIMIT_MEMLOCK. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "runtime-hook/state/images.h"
#include "runtime-hook/state/next.h"
#include "runtime-hook/state/thread_slots.h"
#include "runtime-hook/sys/files.h"
#include "runtime-hook/sys/sys.h"

enum {
    MLOCK_ON_FAULT = 1
};

struct pass {
    struct image own;
    int flags; /* 0 to count only */
    uint64_t size;
};

static void take(struct pass *pass, uintptr_t start, uintptr_t end)
{
    if (start >= end)
        return;
    pass->size += end - start;
    /* What cannot be filled, such as a guard page, fails here and does not for mlockall(). */
    if (pass->flags)
        SYS(mlock2, start, end - start, pass->flags & MCL_ONFAULT ? MLOCK_ON_FAULT : 0);
}

/* The kernel may have merged a mapping of ours with its neighbour. [vsyscall] does not count. */
static void take_mapping(struct pass *pass, uintptr_t start, uintptr_t end)
{
    if ((intptr_t)start < 0)
        return;
    start = thread_slots_skip(start);
    take(pass, start, MIN(end, pass->own.start));
    take(pass, MAX(start, roundup(pass->own.end, SMALLEST_PAGE_SIZE)), end);
}

static bool take_all(struct pass *pass)
{
    int fd = files_open("/proc/thread-self/maps", O_RDONLY);
    uintptr_t range[2] = {0}; /* a line starts with "START-END " */
    size_t field = 0;
    char chunk[512];
    for (long size; (size = SYS(read, fd, chunk, sizeof chunk)) > 0;) {
        for (const char *at = chunk; at < chunk + size; at++) {
            if (*at == '\n') {
                take_mapping(pass, range[0], range[1]);
                range[0] = range[1] = field = 0;
            } else if (*at < '0') {
                field++;
            } else if (field < 2) {
                range[field] = range[field] * 16 + (*at <= '9' ? *at - '0' : *at - 'a' + 10);
            }
        }
    }
    files_close(fd);
    return fd >= 0;
}

/* The kernel compares the limit with the whole address space, locked or not. */
static bool lock_all_but_ours(struct pass *pass, int flags)
{
    struct rlimit limit = {0};
    SYS(prlimit64, 0, RLIMIT_MEMLOCK, NULL, &limit);
    if (!take_all(pass) || pass->size > limit.rlim_cur ||
        ((flags & MCL_FUTURE) && NEXT(mlockall)(flags & ~MCL_CURRENT) != 0))
        return false;
    pass->flags = flags;
    return take_all(pass);
}

EXPORT int mlockall(int flags)
{
    int saved_errno = errno;
    int result = NEXT(mlockall)(flags);
    struct pass pass;
    pass.size = pass.flags = 0;
    if (!(flags & MCL_CURRENT) || !image_find((uintptr_t)take, &pass.own))
        return result;
    if (result == 0) {
        SYS(munlock, pass.own.start, pass.own.end - pass.own.start);
        thread_slots_unlock();
    } else if (errno == ENOMEM && lock_all_but_ours(&pass, flags)) {
        errno = saved_errno;
        result = 0;
    }
    return result;
}
