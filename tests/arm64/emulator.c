/*
 * What binfmt_misc starts for an arm64 program: qemu, with the flags in QEMU_COMMAND. They cannot
 * come from the environment, because the hook gives the backtracer none. It is linked statically,
 * so that it ignores the LD_PRELOAD that is meant for the program.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef QEMU_COMMAND
#define QEMU_COMMAND "/usr/bin/qemu-aarch64-static"
#endif

/*
 * qemu 7.2 takes a queued SIGSEGV or SIGBUS for a fault of its own, and delivers a queued real-time
 * signal under the wrong number. Where the call is refused, the hook sends a plain signal.
 */
static bool refuse_queued_signals(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_tgsigqueueinfo, 0, 5),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, SIGSYS, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SIGSEGV, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SIGBUS, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

/* The arguments are the program's path, and then all of its own. */
int main(int argc, char **argv)
{
    const char *qemu[] = {QEMU_COMMAND, "-0", argv[2], argv[1]};
    char **command = calloc(1, sizeof qemu + (size_t)argc * sizeof *argv);
    if (command && refuse_queued_signals()) {
        memcpy(command, qemu, sizeof qemu);
        memcpy(command + sizeof qemu / sizeof *qemu, argv + 3, (size_t)(argc - 3) * sizeof *argv);
        execv(command[0], command);
    }
    perror(qemu[0]);
    free(command);
    return 127;
}
