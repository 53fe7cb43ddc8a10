/* The definitions that our interposers hide: libc's, or those of the next interposer in line. */
#pragma once

#define EXPORT __attribute__((visibility("default")))

/* clang-format off */
#define NEXT_FUNCTIONS(X) \
    X(sigaction) X(signal) X(sigaltstack) X(sigprocmask) X(pthread_sigmask) \
    X(sigsuspend) X(execve) X(execv) X(execvp) X(execvpe) X(fexecve) X(posix_spawn) \
    X(posix_spawnp) X(pthread_create) X(thrd_create) X(abort) X(raise) X(realpath) \
    X(__sigaction) X(gsignal)
/* clang-format on */

#define NEXT_ENUMERATOR(name) NEXT_##name,
enum next_function {
    NEXT_FUNCTIONS(NEXT_ENUMERATOR) NEXT_FUNCTION_COUNT
};

/* Finds them all at load: dlsym is not signal-safe, takes the loader's lock and clears dlerror. */
void next_init(void);

/* NULL if there is none: musl lacks __sigaction and gsignal, and an old glibc thrd_create. */
void *next_function(enum next_function function);

#define NEXT(name) ((__typeof__(&(name)))next_function(NEXT_##name))
