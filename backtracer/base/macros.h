/* Small conveniences that every stage uses. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h> /* MIN, MAX */
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* -1, 0 or 1, for comparison functions. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Calls `function` with the variable's address when the variable goes out of scope. */
#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(free_pointer_at)
#define AUTO_CLOSE CLEANUP(close_fd_at)

static inline uint64_t less_or_zero(uint64_t amount, uint64_t taken)
{
    return amount > taken ? amount - taken : 0;
}

static inline void free_pointer_at(void *variable)
{
    free(*(void **)variable);
}

static inline void close_fd_at(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

/* Moves a descriptor out of an AUTO_CLOSE variable. */
static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}
