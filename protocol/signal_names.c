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

bool signal_is_fault(int number, int code)
{
    return signal_name(number) && (SIGNALS_FAULTS & SIGNAL_BIT(number)) && code > 0;
}

bool signal_has_address(int number, int code)
{
    return signal_is_fault(number, code) && code != SI_KERNEL;
}

bool signal_has_sender(int code)
{
    return code == SI_USER || code == SI_TKILL || code == SI_QUEUE;
}
