/* The definitions that our interposers hide: libc's, or those of the next interposer in line. */
#pragma once

#define EXPORT __attribute__((visibility("default")))

/* Those from `abort` on are not interposed, or are only for other interposers. */
/* clang-format off */
#define NEXT_FUNCTIONS(X) \
    X(sigaction) X(signal) X(sigaltstack) X(sigprocmask) X(pthread_sigmask) X(sigsuspend) \
    X(sigwait) X(sigwaitinfo) X(sigtimedwait) X(signalfd) X(dup2) X(dup3) \
    X(execv) X(execve) X(execvp) X(execvpe) X(fexecve) X(posix_spawn) X(posix_spawnp) \
    X(pthread_create) X(thrd_create) X(timer_create) X(prctl) X(syscall) X(mlockall) \
    X(vfork) X(clone) X(dlopen) X(dlmopen) X(dlclose) \
    X(abort) X(raise) X(realpath) X(__sigaction) X(gsignal)
/* clang-format on */

#define NEXT_ENUMERATOR(name) NEXT_##name,
enum next_function {
    NEXT_FUNCTIONS(NEXT_ENUMERATOR) NEXT_FUNCTION_COUNT,
    NEXT_FIRST_UNTOUCHED = NEXT_abort
};

extern const char next_names[NEXT_FUNCTION_COUNT][16];

/* Finds them all at load: dlsym is not signal-safe, takes the loader's lock and clears dlerror. */
void next_init(void);

/* NULL if there is none: musl and an old glibc each lack a few. */
void *next_function(enum next_function function);

/* The same, but it does not look. */
void *next_function_if_known(enum next_function function);

#define NEXT(name) ((__typeof__(&(name)))next_function(NEXT_##name))
