/*
 * A program's own crash handler usually ends by raising a signal, which says nothing of the cause
 * and may even arrive in another thread. This finds the signal that the handler was running for.
 */
#include "backtracer/snapshot/snapshot.h"

#include <signal.h>

#include "backtracer/arch/arch.h"
#include "protocol/signal_names.h"

enum {
    HANDLER_FRAMES_MAX = 256
};

static bool is_in_hook(const struct snapshot *snapshot, const struct unwind_cursor *cursor)
{
    uint64_t pc = cursor->registers.values[arch.pc];
    return snapshot->hook && pc >= snapshot->hook->start && pc < snapshot->hook->end;
}

/* A handler may also return, with its own signal pending. The hook's record outlives that moment.
 */
static bool is_where_handler_returned(const struct thread *thread)
{
    return thread->registers.values[arch.pc] == thread->handled.pc &&
           thread->registers.values[arch.sp] == thread->handled.sp;
}

/*
 * The outermost one wins: a handler's own probes of memory are not the crash. A sent signal gives
 * way to a fault, since a program may do much of its work inside the handler for one.
 */
static void take(const struct snapshot *snapshot, struct first_signal *first,
                 const struct signal_info *signal, const struct registers *registers)
{
    if (signal_name(signal->number) &&
        ((uint64_t)snapshot->options->signals & SIGNAL_BIT(signal->number)) &&
        (first_signal_is_fault(signal) || !first_signal_is_fault(&first->signal)))
        *first = (struct first_signal){*signal, *registers};
}

/* Without SA_SIGINFO a frame has only the CPU's account. A tracer has seen the rest go by. */
static bool recall(const struct thread *thread, const struct registers *interrupted,
                   struct signal_info *signal)
{
    const struct handled_signal *handled = &thread->handled;
    if (!handled->signal.number || interrupted->values[arch.pc] != handled->pc ||
        interrupted->values[arch.sp] != handled->sp)
        return false;
    struct signal_info whole = handled->signal;
    whole.trap = signal->trap;
    whole.trap_detail = signal->trap_detail;
    *signal = whole;
    return true;
}

bool first_signal_is_fault(const struct signal_info *signal)
{
    return signal->code > 0 && (signal->number == SIGSEGV || signal->number == SIGBUS ||
                                signal->number == SIGILL || signal->number == SIGFPE);
}

struct first_signal snapshot_first_signal_in(struct snapshot *snapshot, const struct thread *thread)
{
    struct first_signal first = {0};
    struct unwinder *unwinder = snapshot_unwinder(snapshot);
    struct unwind_cursor cursor;
    unwinder_start(unwinder, &thread->registers, &cursor);
    if (is_where_handler_returned(thread)) {
        fault_rewind_trap(snapshot->process.memory, &thread->handled.signal, &cursor.registers);
        take(snapshot, &first, &thread->handled.signal, &cursor.registers);
    }
    /* Only the frames of the handlers that the hook calls are sure to have a siginfo. */
    bool has_siginfo = !snapshot->hook;
    for (int i = 0; i < HANDLER_FRAMES_MAX && thread->registers.known; i++) {
        bool was_trampoline = cursor.is_signal_return;
        if (!was_trampoline)
            has_siginfo = !snapshot->hook || is_in_hook(snapshot, &cursor);
        if (unwinder_step(unwinder, &cursor) != STEP_FOUND_CALLER)
            return first;
        bool is_evident =
            first_signal_is_fault(&cursor.signal) && fault_is_evident(&cursor.registers);
        if (!was_trampoline || cursor.may_be_stale)
            continue;
        struct signal_info signal = cursor.signal;
        if (!snapshot->hook && recall(thread, &cursor.registers, &signal))
            take(snapshot, &first, &signal, &cursor.registers);
        else if (has_siginfo || is_evident)
            take(snapshot, &first, &cursor.signal, &cursor.registers);
    }
    return first;
}

static bool consider(struct snapshot *snapshot, struct thread *thread)
{
    struct first_signal first = snapshot_first_signal_in(snapshot, thread);
    bool is_same_signal = first.signal.number == snapshot->signal.number;
    if (!first.signal.number || (!is_same_signal && thread->tid != snapshot->crashed_tid))
        return false;
    snapshot->first = first;
    if (is_same_signal) {
        thread_set_registers(thread, first.registers.values);
        thread->also_crashed = false;
        snapshot->crashed_tid = thread->tid;
        snapshot->signal = first.signal;
    }
    return true;
}

void snapshot_find_first_signal(struct snapshot *snapshot)
{
    const struct signal_info *last = &snapshot->signal;
    struct thread *crashed = threads_find(&snapshot->threads, snapshot->crashed_tid);
    if (crashed)
        fault_rewind_trap(snapshot->process.memory, last, &crashed->registers);
    if (!last->number || last->code > 0 || last->sender_pid != snapshot->process.target->pid)
        return;
    if ((crashed && consider(snapshot, crashed)) || last->code == SI_TKILL)
        return;
    for (size_t i = 0; i < snapshot->threads.count && !deadline_passed(snapshot->deadline); i++) {
        if (consider(snapshot, &snapshot->threads.all[i]))
            return;
    }
}

const struct registers *snapshot_fault_registers(const struct snapshot *snapshot)
{
    return snapshot->first.registers.known ? &snapshot->first.registers
                                           : &snapshot->selected[0].thread->registers;
}

size_t snapshot_fault_frame(const struct snapshot *snapshot)
{
    const struct machine_stack *stack = &snapshot->selected[0].stack;
    const uint64_t *fault = snapshot->first.registers.values;
    for (size_t i = 0; snapshot->first.registers.known && i < stack->count; i++) {
        struct registers frame = machine_stack_registers(stack, i);
        if (frame.values[arch.pc] == fault[arch.pc] && frame.values[arch.sp] == fault[arch.sp])
            return i;
    }
    return 0;
}
