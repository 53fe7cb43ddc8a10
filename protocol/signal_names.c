#include "protocol/signal_names.h"

#include <signal.h>
#include <stddef.h>

static const char names[SIGNAL_NAMED_MAX + 1][10] = {
    [SIGHUP] = "SIGHUP",       [SIGINT] = "SIGINT",       [SIGQUIT] = "SIGQUIT",
    [SIGILL] = "SIGILL",       [SIGTRAP] = "SIGTRAP",     [SIGABRT] = "SIGABRT",
    [SIGBUS] = "SIGBUS",       [SIGFPE] = "SIGFPE",       [SIGKILL] = "SIGKILL",
    [SIGUSR1] = "SIGUSR1",     [SIGSEGV] = "SIGSEGV",     [SIGUSR2] = "SIGUSR2",
    [SIGPIPE] = "SIGPIPE",     [SIGALRM] = "SIGALRM",     [SIGTERM] = "SIGTERM",
    [SIGSTKFLT] = "SIGSTKFLT", [SIGCHLD] = "SIGCHLD",     [SIGCONT] = "SIGCONT",
    [SIGSTOP] = "SIGSTOP",     [SIGTSTP] = "SIGTSTP",     [SIGTTIN] = "SIGTTIN",
    [SIGTTOU] = "SIGTTOU",     [SIGURG] = "SIGURG",       [SIGXCPU] = "SIGXCPU",
    [SIGXFSZ] = "SIGXFSZ",     [SIGVTALRM] = "SIGVTALRM", [SIGPROF] = "SIGPROF",
    [SIGWINCH] = "SIGWINCH",   [SIGIO] = "SIGIO",         [SIGPWR] = "SIGPWR",
    [SIGSYS] = "SIGSYS",
};

const char *signal_name(int number)
{
    return number >= 1 && number <= SIGNAL_NAMED_MAX ? names[number] : NULL;
}

uint64_t signal_set_fatal(void)
{
    uint64_t named = SIGNAL_BIT(SIGNAL_NAMED_MAX + 1) - 1;
    uint64_t uncatchable = SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP);
    uint64_t ignored = SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH);
    uint64_t job_control =
        SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU);
    return named & ~(uncatchable | ignored | job_control);
}

uint64_t signal_set_faults(void)
{
    return SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) |
           SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS);
}

bool signal_has_address(int number, int code)
{
    return signal_name(number) && (signal_set_faults() & SIGNAL_BIT(number)) && code > 0 &&
           code != SI_KERNEL;
}

bool signal_has_sender(int code)
{
    return code == SI_USER || code == SI_TKILL || code == SI_QUEUE;
}

uint64_t signal_set_spare(void)
{
    return (signal_set_fatal() | SIGNAL_BIT(SIGWINCH) | SIGNAL_BIT(SIGURG)) &
           ~(signal_set_faults() | SIGNAL_BIT(SIGABRT));
}
