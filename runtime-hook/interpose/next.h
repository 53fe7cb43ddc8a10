/* The definitions that our interposers hide: libc's, or those of the next interposer in line. */
#pragma once

#define EXPORT __attribute__((visibility("default")))

enum next_function {
    NEXT_pthread_create,
    NEXT_FUNCTION_COUNT
};

/* Not async-signal-safe the first time that it is asked for a function. */
void *next_function(enum next_function function);

#define NEXT(name) ((__typeof__(&(name)))next_function(NEXT_##name))
