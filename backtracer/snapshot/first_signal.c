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

/* The hook's record outlives its handler. It counts only while the thread is still at that spot. */
static bool find_interrupted_frame(struct snapshot *snapshot, const struct thread *thread,
                                   struct registers *registers)
{
    struct unwinder *unwinder = snapshot_unwinder(snapshot);
    struct unwind_cursor cursor;
    unwinder_start(unwinder, &thread->registers, &cursor);
    for (int i = 0; i < HANDLER_FRAMES_MAX; i++) {
        if (cursor.kind == SITE_PC && cursor.registers.values[arch.pc] == thread->handled.pc &&
            cursor.registers.values[arch.sp] == thread->handled.sp) {
            *registers = cursor.registers;
            return true;
        }
        if (unwinder_step(unwinder, &cursor) != STEP_FOUND_CALLER)
            return false;
    }
    notes_add(snapshot->notes, NOTE_LIMIT,
              "only %d frames of thread %d were searched for an earlier signal", HANDLER_FRAMES_MAX,
              thread->tid);
    return false;
}

static bool consider(struct snapshot *snapshot, struct thread *thread)
{
    const struct signal_info *first = &thread->handled.signal;
    bool is_same_signal = first->number == snapshot->signal.number;
    struct registers registers;
    if (!signal_name(first->number) || (!is_same_signal && thread->tid != snapshot->crashed_tid) ||
        !find_interrupted_frame(snapshot, thread, &registers))
        return false;

    snapshot->handled = thread->handled;
    snapshot->handled_registers = registers;
    if (is_same_signal) {
        thread_set_registers(thread, registers.values);
        thread->also_crashed = false;
        snapshot->crashed_tid = thread->tid;
        snapshot->signal = *first;
    }
    return true;
}

void snapshot_find_first_signal(struct snapshot *snapshot)
{
    const struct signal_info *last = &snapshot->signal;
    if (!last->number || last->code > 0 || last->sender_pid != snapshot->process.target->pid)
        return;
    struct thread *crashed = threads_find(&snapshot->threads, snapshot->crashed_tid);
    if ((crashed && consider(snapshot, crashed)) || last->code == SI_TKILL)
        return;
    for (size_t i = 0; i < snapshot->threads.count && !deadline_passed(snapshot->deadline); i++) {
        if (consider(snapshot, &snapshot->threads.all[i]))
            return;
    }
}

const struct registers *snapshot_fault_registers(const struct snapshot *snapshot)
{
    return snapshot->handled.signal.number ? &snapshot->handled_registers
                                           : &snapshot->selected[0].thread->registers;
}
