/* Signal names and sets, for code that may not call libc. Numbers are Linux's generic ones. */
#pragma once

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
