/*
 * inquest-trial SIGNAL: the child that `inquest doctor` crashes. It is a program of its own, with
 * libc alone, because nothing can be preloaded into the bundle's static command.
 */
#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

static void *stand_by(void *has_started)
{
    *(atomic_bool *)has_started = true;
    for (;;)
        pause();
    return NULL;
}

/* No barrier: the bundle's copy has no libpthread, but only what the hook exports of it. */
static void start_second_thread(void)
{
    static atomic_bool has_started;
    pthread_t thread;
    errno = pthread_create(&thread, NULL, stand_by, &has_started);
    if (errno)
        err(EXIT_FAILURE, "cannot start a thread");
    while (!has_started)
        usleep(1000);
}

int main(int argc, char **argv)
{
    int signal = argc == 2 ? (int)strtol(argv[1], NULL, 10) : 0;
    if (signal <= 0)
        errx(2, "this is the test child of 'inquest doctor', which starts it");

    /* The limit alone does not stop a core that is piped to a program. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    prctl(PR_SET_DUMPABLE, 0);
    start_second_thread();

    /* In a sanitized build, the sanitizer has put a handler of its own before the hook. */
    sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (signal == SIGABRT) { /* as in a server that leaves its signals to one thread */
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, NULL);
        abort();
    }
    if (signal == SIGSEGV)
        *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 0;
    raise(signal);
    errx(EXIT_FAILURE, "%s did not end the process", strsignal(signal));
}
