/*
 * Go ends every crash by raising SIGABRT. After a panic or a fatal error, the same thread does
 * that, on top of the goroutine's frames. After a signal that it cannot turn into a panic, it first
 * passes SIGQUIT from thread to thread, and any of them may be the one to raise it. This finds
 * where the crash began.
 *
 * That is with GOTRACEBACK=crash. Otherwise the thread where it began exits with status 2.
 */
#include "backtracer/snapshot/go_crash.h"

#include <signal.h>

#include "backtracer/arch/arch.h"
#include "backtracer/target/go/scheduler.h"
#include "protocol/signal_names.h"

enum {
    RUNTIME_FRAMES_MAX = 48,   /* from the top of a stack to the panic, throw or handler */
    DEFERRED_FRAMES_MAX = 512, /* from one panic to the one before */
};

struct go_walk {
    struct snapshot *snapshot;
    struct unwind_cursor cursor;
    struct go_code code; /* zeroed outside Go */
};

static void identify(struct go_walk *walk)
{
    const struct unwind_cursor *cursor = &walk->cursor;
    uint64_t instruction = cursor->registers.values[arch.pc] - (cursor->kind == SITE_RETURN);
    if (!go_code_at(&walk->snapshot->process, instruction, &walk->code))
        walk->code = (struct go_code){0};
}

static struct go_walk start_walk(struct snapshot *snapshot, const struct thread *thread)
{
    struct go_walk walk = {snapshot};
    if (thread->registers.known) {
        unwinder_start(snapshot_unwinder(snapshot), &thread->registers, &walk.cursor);
        identify(&walk);
    }
    return walk;
}

static bool step(struct go_walk *walk)
{
    struct unwind_cursor caller = walk->cursor;
    if (!caller.registers.known ||
        unwinder_step(snapshot_unwinder(walk->snapshot), &caller) != STEP_FOUND_CALLER ||
        caller.may_be_stale)
        return false;
    walk->cursor = caller;
    identify(walk);
    return true;
}

/* Moves out to a frame with one of two roles, or stays put. */
static bool seek(struct go_walk *walk, enum go_role one, enum go_role other, int limit)
{
    struct go_walk ahead = *walk;
    while (ahead.code.role != one && ahead.code.role != other) {
        if (!limit-- || !step(&ahead))
            return false;
    }
    *walk = ahead;
    return true;
}

/* From the frame of gopanic or throw, passes the runtime's helpers to the code that was wrong. */
static void find_origin(struct go_walk *walk, struct go_crash *crash)
{
    crash->is_division = false;
    crash->origin = (struct first_signal){0};
    for (int i = 0; i < RUNTIME_FRAMES_MAX; i++) {
        struct go_code callee = walk->code;
        if (!step(walk))
            return;
        const uint64_t *values = walk->cursor.registers.values;
        crash->origin.registers = walk->cursor.registers;
        bool is_bad_call;
        if (callee.role == GO_SIGPANIC)
            go_fault_at(callee.module, values[arch.pc], values[arch.sp], &crash->origin.signal,
                        &is_bad_call);
        enum go_role role = walk->code.role;
        crash->is_division |= role == GO_PANIC_DIVIDE;
        if (role == GO_PANIC_HELPER || role == GO_PANIC_DIVIDE || role == GO_SIGPANIC)
            continue;
        /* What morestack calls throws on behalf of the function that needed more stack. */
        if (!crash->origin.signal.number && seek(walk, GO_MORESTACK, GO_MORESTACK, 1))
            continue;
        return;
    }
}

struct go_crash go_crash_in(struct snapshot *snapshot, const struct thread *thread)
{
    struct go_walk walk = start_walk(snapshot, thread);
    if (!walk.code.module || !seek(&walk, GO_FATAL_PANIC, GO_THROW, RUNTIME_FRAMES_MAX))
        return (struct go_crash){0};
    struct go_crash crash = {
        .kind = walk.code.role == GO_THROW ? GO_CRASH_THROW : GO_CRASH_PANIC,
        .module = walk.code.module,
        .frame = {walk.cursor.registers.values[arch.sp], (uint64_t)MAX(walk.code.frame_size, 0)},
    };
    if (crash.kind == GO_CRASH_THROW)
        find_origin(&walk, &crash);
    /* A deferred call may panic in its turn, often with what it has recovered. The first counts. */
    for (int i = 0; crash.kind == GO_CRASH_PANIC && i < RUNTIME_FRAMES_MAX &&
                    seek(&walk, GO_PANIC, GO_PANIC, DEFERRED_FRAMES_MAX);
         i++)
        find_origin(&walk, &crash);
    return crash;
}

/* The signal for which the thread's handler is ending the process, unless it is only the relay. */
static struct first_signal fatal_signal_in(struct snapshot *snapshot, const struct thread *thread)
{
    struct go_walk walk = start_walk(snapshot, thread);
    bool has_exited = snapshot->process.target->event.exit_status;
    if (!walk.code.module || !(has_exited || seek(&walk, GO_RELAY, GO_DIE, RUNTIME_FRAMES_MAX)) ||
        !seek(&walk, GO_SIGNAL_HANDLER, GO_SIGNAL_HANDLER, RUNTIME_FRAMES_MAX))
        return (struct first_signal){0};
    for (int i = 0; i < RUNTIME_FRAMES_MAX; i++) {
        bool was_trampoline = walk.cursor.is_signal_return;
        if (!step(&walk))
            break;
        if (!was_trampoline)
            continue;
        const struct signal_info *signal = &walk.cursor.signal;
        if (signal->number == SIGQUIT && signal->sender_pid == snapshot->process.target->pid)
            break;
        return (struct first_signal){*signal, walk.cursor.registers};
    }
    return (struct first_signal){0};
}

static void blame(struct snapshot *snapshot, struct thread *thread, struct first_signal first)
{
    snapshot->first = first;
    snapshot->crashed_tid = thread->tid;
    if (first.signal.number == snapshot->signal.number) {
        thread_set_registers(thread, first.registers.values);
        snapshot->signal = first.signal;
    }
    int32_t last_tid = snapshot->process.target->event.tid;
    if (thread->tid != last_tid)
        notes_add(
            snapshot->notes, NOTE_PROGRAM_HANDLER,
            "the crash began in thread %d; Go's runtime then ended the process from thread %d",
            thread->tid, last_tid);
}

static bool find_fatal_signal(struct snapshot *snapshot, struct thread *thread)
{
    struct first_signal first = fatal_signal_in(snapshot, thread);
    if (first.signal.number)
        blame(snapshot, thread, first);
    return first.signal.number;
}

/* It finds nothing after os.Exit(2), or after the traceback that a SIGQUIT asks for. */
static void find_before_exit(struct snapshot *snapshot, struct thread *thread)
{
    struct first_signal first = go_crash_in(snapshot, thread).origin;
    if (first.registers.known) {
        snapshot->first = first;
        snapshot->signal = first.signal;
        return;
    }
    first = fatal_signal_in(snapshot, thread);
    if (first.signal.number < 1 || first.signal.number > SIGNAL_NAMED_MAX ||
        !((uint64_t)snapshot->options->signals & SIGNAL_BIT(first.signal.number)))
        return;
    snapshot->signal = first.signal;
    blame(snapshot, thread, first);
}

void snapshot_find_go_crash(struct snapshot *snapshot)
{
    struct thread *last = threads_find(&snapshot->threads, snapshot->crashed_tid);
    if (last && snapshot->process.target->event.exit_status) {
        find_before_exit(snapshot, last);
        return;
    }
    if (!last || snapshot->signal.number != SIGABRT ||
        snapshot->signal.sender_pid != snapshot->process.target->pid)
        return;
    struct go_walk walk = start_walk(snapshot, last);
    if (!walk.code.module || !seek(&walk, GO_DIE, GO_DIE, RUNTIME_FRAMES_MAX))
        return;

    /* Several threads may reach the end of the relay together. */
    struct threads *threads = &snapshot->threads;
    for (size_t i = 0; i < threads->count; i++) {
        if (threads->all[i].also_crashed && start_walk(snapshot, &threads->all[i]).code.module)
            threads->all[i].also_crashed = false;
    }
    if (!seek(&walk, GO_SIGNAL_HANDLER, GO_SIGNAL_HANDLER, RUNTIME_FRAMES_MAX)) {
        struct go_crash crash = go_crash_in(snapshot, last);
        if (crash.origin.registers.known)
            blame(snapshot, last, crash.origin);
        return;
    }
    if (find_fatal_signal(snapshot, last))
        return;
    for (size_t i = 0; i < threads->count && !deadline_passed(snapshot->deadline); i++) {
        if (find_fatal_signal(snapshot, &threads->all[i]))
            return;
    }
    /* Whatever began it, the relay's SIGQUIT did not. */
    snapshot->first = (struct first_signal){0};
}
