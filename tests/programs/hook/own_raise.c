/* A library with a raise() of its own, as libpthread has before glibc 2.34. */
#include <pthread.h>
#include <signal.h>

int raise(int number)
{
    return pthread_kill(pthread_self(), number);
}
