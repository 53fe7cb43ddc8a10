/* Signal names and sets, for code that may not call libc. Numbers are Linux's generic ones. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    SIGNAL_NAMED_MAX = 31
};

/* The signal's bit in a kernel signal set. */
#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

/* "SIGSEGV", or NULL for a number that has no fixed name. */
const char *signal_name(int number);

/* The signals that the kernel raises in the thread whose instruction caused them. */
#define SIGNALS_FAULTS                                                                             \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) |          \
     SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS))

/* The named signals that can be caught and that kill by default. */
#define SIGNALS_FATAL                                                                              \
    ((SIGNAL_BIT(SIGNAL_NAMED_MAX + 1) - 1) &                                                      \
     ~(SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGURG) |      \
       SIGNAL_BIT(SIGWINCH) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) |    \
       SIGNAL_BIT(SIGTTOU)))

/* The signals that can be given another meaning: no crash, and no part of job control. */
#define SIGNALS_SPARE                                                                              \
    ((SIGNALS_FATAL | SIGNAL_BIT(SIGWINCH) | SIGNAL_BIT(SIGURG)) &                                 \
     ~(SIGNALS_FAULTS | SIGNAL_BIT(SIGABRT)))

/* Whether a siginfo with this number and si_code comes of an instruction, and was not sent. */
bool signal_is_fault(int number, int code);

/* Whether a siginfo with this number and si_code has a meaningful si_addr. */
bool signal_has_address(int number, int code);

/* Whether a siginfo with this si_code says who sent it. */
bool signal_has_sender(int code);
