#include "runtime-hook/interpose/threads.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <threads.h>

#include "runtime-hook/interpose/masks.h"
#include "runtime-hook/interpose/signal_stacks.h"
#include "runtime-hook/interpose/thunks.h"
#include "runtime-hook/signals/dispatch.h"
#include "runtime-hook/state/next.h"
#include "runtime-hook/state/settings.h"
#include "runtime-hook/state/thread_slots.h"
#include "runtime-hook/state/thread_state.h"
#include "runtime-hook/sys/sys.h"

enum {
    USUAL_STACK_SIZE = 8 << 20,
    /* The kernel maps nothing else so close below the first thread's stack. */
    FIRST_STACK_REACH = 128 << 20,
};

static bool active;
/* One such as TSan's would use our stack to catch an overflow, and exit in a way of its own. */
static bool has_unseen_fault_handler;
static _Atomic pthread_key_t slot_key_plus_one;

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
    thread_state.stack_top = settings.context.executable_name;
    thread_state.stack_size = FIRST_STACK_REACH;
    signal_stack_adopt(thread_slots_init());
    active = true;
}

/* The program's own destructors run after ours and may crash, so we stay for the last round. */
static void on_thread_exit(void *value)
{
    struct thread_slot *slot = value;
    if (++slot->destructor_rounds < PTHREAD_DESTRUCTOR_ITERATIONS &&
        pthread_setspecific(slot_key_plus_one - 1, slot) == 0)
        return;
    thread_state.facts.origin = 0;
    if (signal_stack_give_up())
        thread_slot_release(slot);
}

/* Not pthread_once, whose system call a filter may kill. */
static bool set_up_once(void)
{
    pthread_key_t key;
    if (!slot_key_plus_one && pthread_key_create(&key, on_thread_exit) == 0) {
        signal_handler *handler = sys_handler_of(SIGSEGV);
        has_unseen_fault_handler =
            (intptr_t)handler > (intptr_t)SIG_IGN && !dispatch_is_entry(handler);
        atomic_compare_exchange_strong(&slot_key_plus_one, &(pthread_key_t){0}, key + 1);
    }
    return slot_key_plus_one;
}

struct caller {
    void *pc;
    const char *sp;
    uintptr_t fp;
};

#define CALLER                                                                                     \
    (&(struct caller){__builtin_return_address(0), __builtin_dwarf_cfa(),                          \
                      *(uintptr_t *)__builtin_frame_address(0)})

/* A copy is cheap, and the unwinding can wait for a crash. A coroutine's stack may end soon. */
static void save_origin(struct thread_slot *slot, const struct caller *caller)
{
    struct wire_origin *origin = &slot->origin;
    size_t in_page = SMALLEST_PAGE_SIZE - ((uintptr_t)caller->sp - 1) % SMALLEST_PAGE_SIZE - 1;
    slot->started_by = (uintptr_t)caller->pc;
    origin->sp = (uintptr_t)caller->sp;
    origin->fp = caller->fp;
    bool is_whole = in_page >= sizeof origin->stack || sys_is_readable(caller->sp + in_page);
    origin->size = is_whole ? sizeof origin->stack : in_page;
    /* Not memcpy: a sanitizer's would object to our reading across frames. */
    const volatile uint64_t *from = (const uint64_t *)caller->sp;
    for (size_t i = 0; i < origin->size / sizeof *from; i++)
        origin->stack[i] = from[i];
}

/* NULL if the new thread must do without. */
static struct thread_slot *prepare_slot(void *start, void *argument, const struct caller *caller)
{
    struct thread_slot *slot = active && set_up_once() ? thread_slot_acquire() : NULL;
    if (slot) {
        slot->start = start;
        slot->argument = argument;
        slot->stack_size = USUAL_STACK_SIZE;
        slot->started_by = slot->destructor_rounds = slot->is_unattended = 0;
        if (caller)
            save_origin(slot, caller);
    }
    return slot;
}

/* C11's routines return an int, in the same register. */
static void *start_thread(void *value)
{
    struct thread_slot *slot = value;
    thread_state.facts.started_by = slot->started_by;
    thread_state.facts.origin = (uintptr_t)&slot->origin;
    thread_state.stack_top = (uintptr_t)&thread_state; /* libc keeps it just above the stack */
    thread_state.stack_size = slot->stack_size;
    slot->tid = sys_cached_tid();
    if (!has_unseen_fault_handler)
        signal_stack_adopt(slot->signal_stack);
    masks_adopt();
    if (!slot->is_unattended)
        pthread_setspecific(slot_key_plus_one - 1, slot);
    return ((void *(*)(void *))slot->start)(slot->argument);
}

typedef __typeof__(pthread_create) creator;

static int create(pthread_t *thread, const pthread_attr_t *attributes, void *start, void *argument,
                  creator *next, const struct caller *caller)
{
    MASK_IS_REAL_UNTIL_RETURN;
    struct thread_slot *slot = NULL;
    if (c11_creation)
        c11_creation = C11_THROUGH_PTHREADS;
    else
        slot = prepare_slot(start, argument, caller);
    if (slot) {
        if (attributes)
            pthread_attr_getstacksize(attributes, &slot->stack_size);
        /* Another copy of libc would take our key for one of its own. */
        slot->is_unattended = next != NEXT(pthread_create);
        start = start_thread;
        argument = slot;
    }
    int error = next(thread, attributes, start, argument);
    if (error && slot)
        thread_slot_release(slot);
    return error;
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument)
{
    return create(thread, attributes, start, argument, NEXT(pthread_create), CALLER);
}

intptr_t threads_create_through(void *thread, void *attributes, void *start, void *argument,
                                void *next)
{
    return create(thread, attributes, start, argument, next, CALLER);
}

/* libc's does not go through the pthread_create that we stand in for. */
EXPORT int thrd_create(thrd_t *thread, thrd_start_t start, void *argument)
{
    MASK_IS_REAL_UNTIL_RETURN;
    struct thread_slot *slot = prepare_slot(start, argument, CALLER);
    if (slot) {
        c11_creation = C11_CREATING;
        start = (void *)start_thread;
        argument = slot;
    }
    int result = NEXT(thrd_create)(thread, start, argument);
    if (c11_creation == C11_CREATING && result != thrd_success)
        thread_slot_release(slot);
    c11_creation = C11_IDLE;
    return result;
}

static intptr_t run_timer_callback(void *value, void *b, void *c, void *d, void *callback)
{
    (void)b;
    (void)c;
    (void)d;
    struct thread_slot *slot = prepare_slot(callback, value, NULL);
    if (slot)
        start_thread(slot);
    else
        ((void (*)(void *))callback)(value);
    /* musl keeps one thread for a timer, and wipes its thread-local variables after each call. */
    return (intptr_t)masks_make_real();
}

/* libc runs the callback on a thread that it starts behind our back, with every signal blocked. */
EXPORT int timer_create(clockid_t clock, struct sigevent *event, timer_t *timer)
{
    struct sigevent changed;
    if (event && event->sigev_notify == SIGEV_THREAD && event->sigev_notify_function) {
        changed = *event;
        changed.sigev_notify_function = thunk_for(run_timer_callback, event->sigev_notify_function);
        event = &changed;
    }
    /* Before glibc 2.34 it is in librt, which may have come later, and for a plugin's eyes only. */
    __typeof__(&timer_create) next = NEXT(timer_create);
    if (!next)
        next = dlsym(NEXT(dlopen)("librt.so.1", RTLD_LAZY), next_names[NEXT_timer_create]);
    MASK_IS_REAL_UNTIL_RETURN;
    return next(clock, event, timer);
}
