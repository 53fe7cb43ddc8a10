/*
 * A preload that chains SIGSEGV handlers, as the JVM's libjsig does. The first handler stays with
 * the kernel. The one that it replaced, or any later one, is only kept, for chain() to call.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

static struct sigaction chained;
static bool has_first;

int sigaction(int number, const struct sigaction *action, struct sigaction *previous)
{
    __typeof__(sigaction) *next = dlsym(RTLD_NEXT, "sigaction");
    if (number != SIGSEGV || !action || action->sa_handler == SIG_DFL)
        return next(number, action, previous);
    int result = has_first ? 0 : next(number, action, &chained);
    if (previous)
        *previous = chained;
    if (has_first)
        chained = *action;
    has_first = true;
    return result;
}

bool chain(int number, siginfo_t *info, void *context);

bool chain(int number, siginfo_t *info, void *context)
{
    if (chained.sa_handler != SIG_DFL)
        chained.sa_sigaction(number, info, context);
    return chained.sa_handler != SIG_DFL;
}
