/*
 * A program's own crash handler usually ends by raising a signal, which says nothing of the cause
 * and may even arrive in another thread. This finds the signal that the handler was running for.
 */
#include "backtracer/snapshot/capture.h"

#include <signal.h>
#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/inspect/disclosure.h"
#include "protocol/signal_names.h"

enum {
    HANDLER_FRAMES_MAX = 256
};

/* The hook's record outlives its handler. It counts only while the thread is still at that spot. */
static bool find_interrupted_frame(struct capture *capture, const struct wire_thread *record,
                                   struct registers *registers)
{
    struct unwinder *unwinder = capture_unwinder(capture);
    struct unwind_cursor cursor;
    capture_registers(record, registers);
    unwinder_start(unwinder, registers, &cursor);
    for (int i = 0; i < HANDLER_FRAMES_MAX; i++) {
        if (cursor.kind == SITE_PC && cursor.registers.values[arch.pc] == record->handled.pc &&
            cursor.registers.values[arch.sp] == record->handled.sp) {
            *registers = cursor.registers;
            return true;
        }
        if (unwinder_step(unwinder, &cursor) != UNWIND_MOVED)
            return false;
    }
    notes_add(&capture->report->notes, NOTE_LIMIT,
              "only %d frames of thread %d were searched for an earlier signal", HANDLER_FRAMES_MAX,
              record->tid);
    return false;
}

static void note_other_signal(struct capture *capture, const struct wire_signal *first)
{
    const char *address = "";
    if (signal_has_address(first->number, first->code))
        address = disclosure_words(capture, disclosure_of_signal(capture, first), first->address);
    notes_add(&capture->report->notes, NOTE_PROGRAM_HANDLER,
              "the program's own handler for %s%s%s raised this signal", signal_name(first->number),
              *address ? " at address " : "", address);
}

static bool consider(struct capture *capture, struct wire_thread *record)
{
    const struct wire_signal *first = &record->handled.signal;
    bool is_same_signal = first->number == capture->signal.number;
    struct registers registers;
    if (!signal_name(first->number) || (!is_same_signal && record->tid != capture->crashed_tid) ||
        !find_interrupted_frame(capture, record, &registers))
        return false;

    capture->handled = &record->handled;
    capture->handled_registers = registers;
    if (!is_same_signal) {
        note_other_signal(capture, first);
        return true;
    }
    memcpy(record->registers, registers.values, sizeof record->registers);
    record->flags &= ~(uint32_t)WIRE_THREAD_ALSO_CRASHED;
    capture->crashed_tid = record->tid;
    capture->signal = *first;
    capture_signal(capture->report, first);
    notes_add(&capture->report->notes, NOTE_PROGRAM_HANDLER,
              "the program's own handler ran first; this is the signal that it received");
    return true;
}

void capture_first_signal(struct capture *capture)
{
    const struct wire_signal *last = &capture->signal;
    if (!last->number || last->code > 0 || last->sender_pid != capture->report->pid)
        return;
    struct wire_thread *crashed = capture_find_record(capture, capture->crashed_tid);
    if ((crashed && consider(capture, crashed)) || last->code == SI_TKILL)
        return;
    for (size_t i = 0; i < capture->records.count && !deadline_passed(capture->deadline); i++) {
        if (consider(capture, &capture->records.records[i]))
            return;
    }
}
