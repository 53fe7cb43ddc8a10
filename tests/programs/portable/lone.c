/* Has libc alone: on an old glibc, neither libdl nor libpthread. Its argument says what it does. */
#include <inquest.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#pragma weak inquest_capture
#pragma weak inquest_watchdog_start
#pragma weak inquest_watchdog_stop

static int *volatile nowhere;

__attribute__((noinline)) static void crash(void)
{
    *nowhere = 1; /* @lone_crash */
}

static void block_faults(int how)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGSEGV);
    sigprocmask(how, &set, NULL);
}

/* The hook must tell a child of fork, which hides its own mask, from one of vfork. */
static int crash_masked_in_child(void)
{
    int status = 0;
    if (fork() == 0) {
        block_faults(SIG_BLOCK);
        crash();
    }
    wait(&status);
    return 128 + WTERMSIG(status);
}

static int keep_mask_through_vfork(void)
{
    block_faults(SIG_BLOCK);
    if (vfork() == 0) {            /* NOLINT(clang-analyzer-*) */
        block_faults(SIG_UNBLOCK); /* NOLINT(clang-analyzer-*) */
        _exit(0);
    }
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    if (sigismember(&mask, SIGSEGV))
        crash();
    return 1;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    void *frames[8];
    if (strcmp(mode, "crash") == 0)
        crash();
    if (strcmp(mode, "fork") == 0)
        return crash_masked_in_child();
    if (strcmp(mode, "vfork") == 0)
        return keep_mask_through_vfork();
    if (strcmp(mode, "capture") == 0)
        printf("%zu\n", inquest_capture(frames, 0, 8));
    if (strcmp(mode, "watchdog") == 0) {
        inquest_watchdog *watchdog = inquest_watchdog_start("lone", 50);
        sleep(5); /* the report cuts it short */
        inquest_watchdog_stop(watchdog);
    }
    return 0;
}
