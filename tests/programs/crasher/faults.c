/* Kinds of crash: one for each way to earn a signal. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/programs/crasher/crasher.h"

STEP(null_write)
{
    nowhere[4] = 1; /* @null_write */
}

STEP(truncated_file)
{
    int empty = memfd_create("empty", MFD_CLOEXEC);
    volatile char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, empty, 0);
    REQUIRE(page != MAP_FAILED);
    *page = 1; /* @truncated_file */
}

STEP(divide_by_zero)
{
    static volatile int dividend = 7, divisor;
    dividend = dividend / divisor; /* @divide_by_zero */
}

STEP(call_abort)
{
    abort(); /* @call_abort */
}

STEP(refused_syscall)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getpriority, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
    syscall(SYS_getpriority, 0, 0); /* @refused_syscall */
}

/* The block is too big for malloc's caches, so with threads the check runs under its lock. */
STEP(double_free)
{
    static void *volatile block, *volatile neighbour;
    block = malloc(4096);
    neighbour = malloc(4096);
    free(block);
    free(block); /* @double_free */
    free(neighbour);
}

STEP(raise_signal)
{
    raise(atoi(argument));
}

/* Says "ready", and runs on only if a signal is handled and survived. */
STEP(await_signal)
{
    puts("ready");
    pause();
}
