/* Modifiers that hold a lock which a careless crash handler would wait for. */
#include <link.h>
#include <pthread.h>

#include "tests/programs/crasher/crasher.h"

static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;

static void take_fork_lock(void)
{
    pthread_mutex_lock(&fork_lock);
}

STEP(with_atfork_lock)
{
    pthread_atfork(take_fork_lock, NULL, NULL);
    take_fork_lock();
    proceed(rest);
}

OPAQUE static int visit_image(UNUSED struct dl_phdr_info *image, UNUSED size_t size,
                              UNUSED void *data)
{
    park();
}

OPAQUE static void *loader_lock_main(void *nothing)
{
    dl_iterate_phdr(visit_image, NULL);
    return nothing;
}

STEP(with_loader_lock)
{
    start_parked_thread("loader-lock", loader_lock_main, NULL);
    proceed(rest);
}
