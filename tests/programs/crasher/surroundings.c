/* Modifiers that take away what a crash handler might count on, or make the process huge. */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/programs/crasher/crasher.h"

enum {
    NOBODY = 65534,
    FD_LIMIT = 64
};

STEP(as_nobody)
{
    REQUIRE(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    REQUIRE(prctl(PR_GET_DUMPABLE) != 1);
    proceed(rest);
}

/* The hard limit too, so that it cannot be raised. */
STEP(with_fd_table_full)
{
    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){FD_LIMIT, FD_LIMIT}) == 0);
    while (open("/dev/null", O_RDONLY) >= 0)
        continue;
    REQUIRE(errno == EMFILE);
    proceed(rest);
}

STEP(with_fd_closed)
{
    REQUIRE(close(atoi(argument)) == 0);
    proceed(rest);
}

STEP(with_fd_taken)
{
    REQUIRE(dup2(STDOUT_FILENO, atoi(argument)) >= 0);
    proceed(rest);
}

STEP(with_sigchld_ignored)
{
    signal(SIGCHLD, SIG_IGN);
    proceed(rest);
}

OPAQUE static void *reaper_main(UNUSED void *nothing)
{
    for (;;)
        waitpid(-1, NULL, __WALL);
    return NULL;
}

STEP(with_child_reaper)
{
    pthread_t reaper;
    REQUIRE(pthread_create(&reaper, NULL, reaper_main, NULL) == 0);
    proceed(rest);
}

STEP(with_no_process_allowed)
{
    REQUIRE(setrlimit(RLIMIT_NPROC, &(struct rlimit){0}) == 0);
    proceed(rest);
}

STEP(with_environment_cleared)
{
    clearenv();
    proceed(rest);
}

/* As setproctitle does: the strings from argv[0] to the last variable lie end to end. */
STEP(with_title_overwritten)
{
    char *steps[16] = {0};
    for (size_t i = 0; rest[i] && i + 1 < sizeof steps / sizeof *steps; i++)
        steps[i] = strdup(rest[i]);
    char *end = program_invocation_name;
    for (char **entry = environ; *entry; entry++)
        end = *entry + strlen(*entry);
    memset(program_invocation_name, 'x', (size_t)(end - program_invocation_name));
    proceed(steps);
}

STEP(in_chroot)
{
    REQUIRE(chroot(argument) == 0 && chdir("/") == 0);
    proceed(rest);
}

/* Says "ready", and goes on at the end of stdin. */
STEP(after_stdin_ends)
{
    puts("ready");
    while (getchar() != EOF)
        continue;
    proceed(rest);
}

STEP(with_own_signals_blocked)
{
    sigset_t everything;
    sigfillset(&everything);
    pthread_sigmask(SIG_BLOCK, &everything, NULL);
    proceed(rest);
}

OPAQUE static void *deaf_main(UNUSED void *nothing)
{
    uint64_t everything = UINT64_MAX;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &everything, NULL, sizeof everything);
    park();
}

STEP(with_deaf_thread)
{
    start_parked_thread("deaf", deaf_main, NULL);
    proceed(rest);
}

STEP(with_own_name)
{
    REQUIRE(prctl(PR_SET_NAME, argument) == 0);
    proceed(rest);
}

/* Maps one file of a mebibyte that many times: the page tables are real, and the memory is spared.
 */
STEP(with_resident_mebibytes)
{
    const size_t size = 1 << 20;
    int file = memfd_create("resident", MFD_CLOEXEC);
    REQUIRE(ftruncate(file, (off_t)size) == 0);
    for (int i = atoi(argument); i > 0; i--)
        REQUIRE(mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, file, 0) != MAP_FAILED);
    proceed(rest);
}

static _Atomic int crowd_size;

OPAQUE static void *crowd_main(UNUSED void *nothing)
{
    for (crowd_size++;;)
        pause();
    return NULL;
}

/* Unlike with_workers, it does not wait for each thread in turn. */
STEP(with_crowd)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 64 << 10);
    pthread_t thread;
    for (int i = atoi(argument); i > 0; i--)
        REQUIRE(pthread_create(&thread, &attributes, crowd_main, NULL) == 0);
    while (crowd_size < atoi(argument))
        usleep(1000);
    proceed(rest);
}

/* Neighbours differ in protection, or the kernel would merge them. */
STEP(with_many_mappings)
{
    for (int i = atoi(argument); i > 0; i--) {
        int protection = i % 2 ? PROT_READ : PROT_NONE;
        REQUIRE(mmap(NULL, 1, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    }
    proceed(rest);
}
