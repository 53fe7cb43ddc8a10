#include "runtime-hook/threads/stopped_threads.h"

#include <sys/prctl.h>

#include "protocol/signal_names.h"
#include "runtime-hook/state/thread_state.h"
#include "runtime-hook/sys/sys.h"

static _Atomic(struct stopped_thread *) latest; /* NULL while the list is closed */
static _Atomic uint32_t stopped_count;
static _Atomic uint32_t awaited_count;
static _Atomic uint64_t ignored_signals;

static void describe_self(struct stopped_thread *self, const ucontext_t *context, uint32_t flags)
{
    *self = (struct stopped_thread){.record = {.tid = sys_gettid(), .flags = flags}};
    SYS(prctl, PR_GET_NAME, self->record.name);
    arch_read_registers(context, self->record.registers);
    self->record.context = (uintptr_t)context;
    self->record.handled = thread_state.handled;
    self->record.signal_stack = thread_state.facts.signal_stack;
    self->record.started_by = thread_state.facts.started_by;
    self->record.origin = thread_state.facts.origin;
    self->record.thread_pointer = (uintptr_t)__builtin_thread_pointer();
}

static void unblock_ignored(const ucontext_t *context)
{
    sys_sigprocmask(SIG_UNBLOCK, ignored_signals & ~sigset_bits(&context->uc_sigmask), NULL);
}

void stopped_threads_leave_ignored_signals_alone(const ucontext_t *context)
{
    for (int number = 1; number <= SIGNAL_NAMED_MAX; number++) {
        uintptr_t handler = (uintptr_t)sys_handler_of(number);
        if (handler == (uintptr_t)SIG_IGN ||
            (!handler && (number == SIGCHLD || number == SIGWINCH)))
            ignored_signals |= SIGNAL_BIT(number);
    }
    unblock_ignored(context);
}

void stopped_threads_open(struct stopped_thread *self, const ucontext_t *context)
{
    describe_self(self, context, 0);
    atomic_store(&stopped_count, 1);
    atomic_store(&latest, self);
}

void stopped_threads_close(bool release)
{
    ignored_signals = 0;
    struct stopped_thread *at = atomic_exchange(&latest, NULL);
    /* A record is gone as soon as its thread is released. The last one is the caller's own. */
    for (struct stopped_thread *earlier; release && (earlier = at->earlier); at = earlier) {
        atomic_store(&at->released, true);
        sys_futex_wake(&at->released);
    }
}

bool stopped_threads_enter(const ucontext_t *context, uint32_t flags)
{
    if (!flags)
        unblock_ignored(context);
    struct stopped_thread self;
    describe_self(&self, context, flags);
    self.earlier = atomic_load(&latest);
    do {
        if (!self.earlier)
            return false;
    } while (!atomic_compare_exchange_weak(&latest, &self.earlier, &self));
    if (atomic_fetch_add(&stopped_count, 1) + 1 == atomic_load(&awaited_count))
        sys_futex_wake(&stopped_count);
    while (!atomic_load(&self.released))
        sys_futex_wait(&self.released, false, NEVER);
    return true;
}

const struct stopped_thread *stopped_threads_latest(void)
{
    return atomic_load(&latest);
}

uint32_t stopped_threads_count(void)
{
    return atomic_load(&stopped_count);
}

bool stopped_threads_await_more(uint32_t count, int64_t timeout)
{
    int64_t until = sys_now() + timeout;
    uint32_t before = stopped_count;
    awaited_count = count;
    for (uint32_t now; (now = stopped_count) < count; sys_futex_wait(&stopped_count, now, until)) {
        if (sys_now() >= until)
            return now > before;
    }
    return false;
}
