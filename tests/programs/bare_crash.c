/* Crashes on a thread, and builds against any libc of any age. */
#include <pthread.h>

static void *write_to(void *address)
{
    *(volatile int *)address = 1; /* @bare_crash */
    return NULL;
}

int main(void)
{
    pthread_t thread;
    return pthread_create(&thread, NULL, write_to, NULL) || pthread_join(thread, NULL);
}
