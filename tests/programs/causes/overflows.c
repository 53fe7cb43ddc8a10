/* overflows GUARD RUNNER FRAME: runs out of a stack of our own making. */
#include <alloca.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    STACK_SIZE = 256 * 1024,
    GUARD_SIZE = 64 * 1024,
    GUARD_INSTALL = 102, /* for madvise(), from Linux 6.13 */
    UNSUPPORTED = 77,
};

static size_t frame_size;

__attribute__((noinline)) static int descend(int depth)
{
    volatile char *local = alloca(frame_size);
    local[0] = (char)depth;
    return depth < 0 ? 0 : descend(depth + 1) + local[0];
}

static void run_fiber(void)
{
    descend(0);
}

static void *run_thread(void *unused)
{
    descend(0);
    return unused;
}

static int install(const char *guard, char *at)
{
    if (strcmp(guard, "inaccessible") == 0)
        return mprotect(at, GUARD_SIZE, PROT_NONE);
    if (strcmp(guard, "read-only") == 0)
        return mprotect(at, GUARD_SIZE, PROT_READ);
    if (strcmp(guard, "hole") == 0)
        return munmap(at, GUARD_SIZE);
    if (strcmp(guard, "empty-file") == 0)
        return mmap(at, GUARD_SIZE, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_SHARED,
                    memfd_create("guard", 0), 0) == MAP_FAILED;
    return madvise(at, GUARD_SIZE, GUARD_INSTALL);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    frame_size = strtoul(argv[3], NULL, 10);
    /* One of several in a pool, as fibers' stacks are. */
    size_t slot = GUARD_SIZE + STACK_SIZE;
    static char *pool;
    pool = aligned_alloc(GUARD_SIZE, 3 * slot);
    char *stack = pool + slot + GUARD_SIZE;

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, STACK_SIZE);
    if (install(argv[1], pool + slot) != 0)
        return UNSUPPORTED;
    pthread_t thread;
    if (strcmp(argv[2], "thread") == 0)
        return pthread_create(&thread, &attributes, run_thread, NULL) || pthread_join(thread, NULL);

    ucontext_t fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){stack, 0, STACK_SIZE};
    makecontext(&fiber, run_fiber, 0);
    return setcontext(&fiber);
}
