#include "runtime-hook/interpose/threads.h"

#include <limits.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <threads.h>

#include "runtime-hook/crash/sys.h"
#include "runtime-hook/crash/thread_stop.h"
#include "runtime-hook/interpose/next.h"
#include "runtime-hook/interpose/signal_stacks.h"
#include "runtime-hook/settings.h"
#include "runtime-hook/stack_memory.h"
#include "runtime-hook/thread_slots.h"

static bool active;
static pthread_once_t pool_once = PTHREAD_ONCE_INIT;
static pthread_key_t slot_key;
static bool have_key;

/*
 * A portability library's thrd_create may come after ours. It is built on pthread_create, and may
 * have its own value for success. A slot that is released while in use would give its thread
 * another's argument, so with such a library we would rather lose one when creation fails.
 */
static _Thread_local enum {
    C11_IDLE,
    C11_CREATING,
    C11_THROUGH_PTHREADS
} c11_creation;

void threads_init(void)
{
    /* A program that never creates a thread is spared the pool. */
    static stack_t first_stack;
    size_t page_size = getauxval(AT_PAGESZ);
    char *bottom = stack_memory_map(SIGNAL_STACK_SPAN, page_size);
    if (bottom) {
        first_stack = stack_memory_span(bottom, SIGNAL_STACK_SPAN, page_size);
        signal_stack_adopt(&first_stack);
    }
    active = true;
}

/* The program's own destructors run after ours and may crash, so we stay for the last round. */
static void on_thread_exit(void *value)
{
    struct thread_slot *slot = value;
    if (++slot->destructor_rounds < PTHREAD_DESTRUCTOR_ITERATIONS &&
        pthread_setspecific(slot_key, slot) == 0)
        return;
    thread_state.origin = NULL;
    if (signal_stack_give_up())
        thread_slot_release(slot);
}

static bool is_limited(int resource)
{
    struct rlimit limit = {RLIM_INFINITY};
    SYS(prlimit64, 0, resource, NULL, &limit);
    return limit.rlim_cur != RLIM_INFINITY;
}

static void prepare_pool(void)
{
    size_t page_size = getauxval(AT_PAGESZ);
    bool is_scarce = is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA);
    thread_slots_init(is_scarce ? MAX(SIGNAL_STACK_SPAN_SMALL, 2 * page_size) : SIGNAL_STACK_SPAN,
                      page_size);
    have_key = pthread_key_create(&slot_key, on_thread_exit) == 0;
}

struct caller {
    void *pc;
    const char *sp;
    uintptr_t fp;
};

#define CALLER                                                                                     \
    ((struct caller){__builtin_return_address(0), __builtin_dwarf_cfa(),                           \
                     *(uintptr_t *)__builtin_frame_address(0)})

/* A copy is cheap, and the unwinding can wait for a crash. A coroutine's stack may end soon. */
static void save_origin(struct wire_origin *origin, struct caller caller)
{
    size_t in_page = SMALLEST_PAGE_SIZE - ((uintptr_t)caller.sp - 1) % SMALLEST_PAGE_SIZE - 1;
    bool is_whole = in_page >= sizeof origin->stack || sys_is_readable(caller.sp + in_page);
    origin->sp = (uintptr_t)caller.sp;
    origin->fp = caller.fp;
    origin->size = is_whole ? sizeof origin->stack : in_page;
    /* Not memcpy: a sanitizer's would object to our reading across frames. */
    const volatile uint64_t *from = (const uint64_t *)caller.sp;
    for (size_t i = 0; i < origin->size / sizeof *from; i++)
        origin->stack[i] = from[i];
}

/* NULL if the new thread must do without. */
static struct thread_slot *prepare_slot(void *argument, struct caller caller)
{
    if (!active || pthread_once(&pool_once, prepare_pool) != 0 || !have_key)
        return NULL;
    struct thread_slot *slot = thread_slot_acquire();
    if (slot) {
        slot->argument = argument;
        slot->started_by = caller.pc;
        save_origin(&slot->origin, caller);
        slot->inherited_mask = thread_state.mask;
        slot->destructor_rounds = 0;
    }
    return slot;
}

static void move_into(struct thread_slot *slot)
{
    thread_state.mask = slot->inherited_mask;
    thread_state.started_by = slot->started_by;
    thread_state.origin = &slot->origin;
    atomic_store(&slot->tid, sys_gettid());
    signal_stack_adopt(&slot->signal_stack);
    pthread_setspecific(slot_key, slot);
}

/* glibc puts its own handler on the stop signal as it creates its first thread. */
static void after_creation(void)
{
    static atomic_bool is_done;
    if (!atomic_load(&is_done)) {
        if (settings.options.dump)
            thread_stop_install();
        atomic_store(&is_done, true);
    }
}

static void *start_posix_thread(void *value)
{
    struct thread_slot *slot = value;
    move_into(slot);
    return slot->start.posix(slot->argument);
}

static int start_c11_thread(void *value)
{
    struct thread_slot *slot = value;
    move_into(slot);
    return slot->start.c11(slot->argument);
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument)
{
    if (c11_creation != C11_IDLE) {
        c11_creation = C11_THROUGH_PTHREADS;
        return NEXT(pthread_create)(thread, attributes, start, argument);
    }
    struct thread_slot *slot = prepare_slot(argument, CALLER);
    if (!slot)
        return NEXT(pthread_create)(thread, attributes, start, argument);
    slot->start.posix = start;
    int error = NEXT(pthread_create)(thread, attributes, start_posix_thread, slot);
    after_creation();
    if (error)
        thread_slot_release(slot);
    return error;
}

/* libc's does not go through the pthread_create that we stand in for. */
EXPORT int thrd_create(thrd_t *thread, thrd_start_t start, void *argument)
{
    struct thread_slot *slot = prepare_slot(argument, CALLER);
    if (!slot)
        return NEXT(thrd_create)(thread, start, argument);
    slot->start.c11 = start;
    c11_creation = C11_CREATING;
    int result = NEXT(thrd_create)(thread, start_c11_thread, slot);
    after_creation();
    if (c11_creation == C11_CREATING && result != thrd_success)
        thread_slot_release(slot);
    c11_creation = C11_IDLE;
    return result;
}
