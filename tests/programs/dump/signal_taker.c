/*
 * signal_taker HOW: blocks every signal and takes them without a handler, as an init does. It
 * prints the first one that it gets.
 */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <time.h>
#include <unistd.h>

static int take(const char *how, const sigset_t *all)
{
    int number = -1;
    struct signalfd_siginfo info;
    if (strcmp(how, "sigwait") == 0)
        return sigwait(all, &number) == 0 ? number : -1;
    if (strcmp(how, "sigwaitinfo") == 0)
        return sigwaitinfo(all, NULL);
    if (strcmp(how, "sigtimedwait") == 0)
        return sigtimedwait(all, NULL, &(struct timespec){100});
    return read(signalfd(-1, all, 0), &info, sizeof info) > 0 ? (int)info.ssi_signo : -1;
}

int main(int argc, char **argv)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    puts("ready");
    fflush(stdout);
    printf("%d\n", take(argv[argc - 1], &all));
    return 0;
}
