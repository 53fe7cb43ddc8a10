/* C11 threads as a portability library has them: on pthreads, and with 1 for success. */
#include <pthread.h>

int thrd_create(pthread_t *thread, void *(*start)(void *), void *argument);

int thrd_create(pthread_t *thread, void *(*start)(void *), void *argument)
{
    return pthread_create(thread, NULL, start, argument) == 0;
}
