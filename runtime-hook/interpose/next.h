/* The definitions that our interposers hide: libc's, or those of the next interposer in line. */
#pragma once

#define EXPORT __attribute__((visibility("default")))

/* clang-format off */
#define NEXT_FUNCTIONS(X) \
    X(sigaction) X(signal) X(sigaltstack) X(sigprocmask) X(pthread_sigmask) \
    X(execve) X(execv) X(execvp) X(execvpe) X(fexecve) X(abort) X(raise) \
    /* The rest are never called from a signal handler, and are found on first use. */ \
    X(pthread_create) X(thrd_create) X(posix_spawn) X(posix_spawnp)
/* clang-format on */

#define NEXT_ENUMERATOR(name) NEXT_##name,
enum next_function {
    NEXT_FUNCTIONS(NEXT_ENUMERATOR) NEXT_FUNCTION_COUNT
};

/* dlsym is not async-signal-safe, so those that a handler may need are found at load. */
void next_init(void);

void *next_function(enum next_function function);

#define NEXT(name) ((__typeof__(&(name)))next_function(NEXT_##name))
