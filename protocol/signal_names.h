/* Signal names and sets, for code that may not call libc. Numbers are Linux's generic ones. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    SIGNAL_NAMED_MAX = 31
};

/* The signal's bit in a kernel signal set. */
#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

/* "SIGSEGV", or NULL for a number that has no fixed name. */
const char *signal_name(int number);

/* The signals that can be caught and that kill by default. */
uint64_t signal_set_fatal(void);

/* The signals that the kernel raises in the thread whose instruction caused them. */
uint64_t signal_set_faults(void);

/* Whether a siginfo with this number and si_code has a meaningful si_addr. */
bool signal_has_address(int number, int code);

/* Whether a siginfo with this si_code says who sent it. */
bool signal_has_sender(int code);

/* The signals that can be given another meaning: no crash, and no part of job control. */
uint64_t signal_set_spare(void);
