#include "runtime-hook/interpose/threads.h"

#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/auxv.h>
#include <sys/param.h>

#include "runtime-hook/crash/sys.h"
#include "runtime-hook/interpose/next.h"
#include "runtime-hook/thread_slots.h"

/*
 * We need little of this. But a program's SA_ONSTACK handler runs here too, in a thread where the
 * program set no stack and expected the use of the thread's own.
 */
enum {
    SIGNAL_STACK_SIZE = 128 * 1024
};

static bool active;
static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static pthread_key_t slot_key;
static bool have_key;

/* The program's own destructors run after ours and may crash, so we stay for the last round. */
static void on_thread_exit(void *value)
{
    struct thread_slot *slot = value;
    if (++slot->destructor_rounds < PTHREAD_DESTRUCTOR_ITERATIONS &&
        pthread_setspecific(slot_key, slot) == 0)
        return;
    /* This fails if the thread is on that stack now, and then nobody else may have it. */
    if (SYS(sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0)
        thread_slot_release(slot);
}

static void create_key(void)
{
    have_key = pthread_key_create(&slot_key, on_thread_exit) == 0;
}

static void *start_thread_with_slot(void *value)
{
    struct thread_slot *slot = value;
    atomic_store(&slot->tid, sys_gettid());
    SYS(sigaltstack, &slot->signal_stack, NULL);
    pthread_setspecific(slot_key, slot);
    return slot->start(slot->argument);
}

/* NULL if the thread must do without. */
static struct thread_slot *prepare_slot(void *(*start)(void *), void *argument)
{
    if (!active || pthread_once(&key_once, create_key) != 0 || !have_key)
        return NULL;
    struct thread_slot *slot = thread_slot_acquire();
    if (slot) {
        slot->start = start;
        slot->argument = argument;
        slot->destructor_rounds = 0;
    }
    return slot;
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument)
{
    struct thread_slot *slot = prepare_slot(start, argument);
    if (!slot)
        return NEXT(pthread_create)(thread, attributes, start, argument);
    int error = NEXT(pthread_create)(thread, attributes, start_thread_with_slot, slot);
    if (error)
        thread_slot_release(slot);
    return error;
}

void threads_init(void)
{
    /* A program that never creates a thread is spared the pool's mapping. */
    static char first_stack[SIGNAL_STACK_SIZE];
    stack_t ours = {.ss_sp = first_stack, .ss_size = sizeof first_stack};
    stack_t found = {0};
    if (SYS(sigaltstack, &ours, &found) == 0 && !(found.ss_flags & SS_DISABLE))
        SYS(sigaltstack, &found, NULL);

    size_t page_size = getauxval(AT_PAGESZ);
    size_t size = SIGNAL_STACK_SIZE + getauxval(AT_MINSIGSTKSZ);
    thread_slots_init(roundup(size, page_size) + page_size, page_size);
    active = true;
}
