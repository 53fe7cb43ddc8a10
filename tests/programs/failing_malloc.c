/*
 * Linked into a test build of the backtracer, in front of glibc's allocator, so that it also
 * serves libc and every library. The hook passes no environment, so the plan is a file in the
 * current directory. It is mapped shared: workers and the test see one count.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct plan {
    uint64_t first_failure, last_failure; /* counting from 1 */
    _Atomic uint64_t count;
};

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);

static bool must_fail(void)
{
    static struct plan *plan;
    if (!plan) {
        int fd = open("allocation-plan", O_RDWR | O_CLOEXEC);
        plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (plan == MAP_FAILED)
            abort();
        close(fd);
    }
    uint64_t number = ++plan->count;
    if (number < plan->first_failure || number > plan->last_failure)
        return false;
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size)
{
    return must_fail() ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return must_fail() ? NULL : __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
    return must_fail() ? NULL : __libc_realloc(old, size);
}
