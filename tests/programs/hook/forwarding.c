/* A preload that interposes sigaction() and changes nothing. */
#include <dlfcn.h>
#include <signal.h>

int __sigaction(int number, const struct sigaction *action, struct sigaction *previous);

int sigaction(int number, const struct sigaction *action, struct sigaction *previous)
{
#ifdef BY_ALIAS
    __typeof__(sigaction) *next = __sigaction;
#else
    __typeof__(sigaction) *next = dlsym(RTLD_NEXT, "sigaction");
#endif
    return next(number, action, previous);
}
