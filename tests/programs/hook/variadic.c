/* Calls syscall() and clone() with few arguments, and with all seven. */
#include <alloca.h>
#include <assert.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static _Alignas(16) char stack[64 * 1024];

static int do_nothing(void *unused)
{
    return unused != NULL;
}

/* Where a seventh argument would be is ours, and a write there faults. */
__attribute__((noinline)) static void pass_few(size_t page)
{
    char *volatile top = alloca(page);
    while ((uintptr_t)(top = alloca(8)) % page)
        continue;
    assert(mprotect(top, page, PROT_READ) == 0);
    assert(syscall(SYS_getpid) == getpid());
    pid_t child = clone(do_nothing, stack + sizeof stack, SIGCHLD, NULL);
    assert(child > 0 && wait(NULL) == child);
    assert(mprotect(top, page, PROT_READ | PROT_WRITE) == 0);
}

static void pass_all(size_t page)
{
    int file = memfd_create("pages", 0);
    assert(pwrite(file, "x", 1, (off_t)page) == 1);
    assert(*(char *)syscall(SYS_mmap, NULL, page, PROT_READ, MAP_SHARED, file, page) == 'x');

    pid_t written = 0;
    pid_t child = clone(do_nothing, stack + sizeof stack, CLONE_VM | CLONE_CHILD_SETTID | SIGCHLD,
                        NULL, NULL, NULL, &written);
    assert(wait(NULL) == child && written == child);
}

int main(void)
{
    pass_few((size_t)getpagesize());
    pass_all((size_t)getpagesize());
    puts("survived");
    return 0;
}
