/* Reads a handler back and installs it again, with its signal pending meanwhile. */
#include <signal.h>
#include <stdio.h>

static volatile sig_atomic_t calls;

static void count(int number)
{
    (void)number;
    calls++;
}

static void restore_and_take(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    sigprocmask(SIG_BLOCK, &only, NULL);
    raise(number);
    struct sigaction action = {.sa_handler = count};
    sigaction(number, &action, NULL);
    sigaction(number, NULL, &action);
    sigaction(number, &action, NULL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    printf("%s handler, %d calls\n", action.sa_handler == count ? "its own" : "another", calls);
}

int main(void)
{
    restore_and_take(SIGTRAP);
    restore_and_take(SIGURG);
    return 0;
}
