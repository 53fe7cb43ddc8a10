/* Unwinds each thread into the report, and notes every stack that ends before it should. */
#include "backtracer/capture/capture.h"

#include <inttypes.h>

#include "backtracer/report/attempt.h"
#include "backtracer/unwind/arch.h"

enum {
    FRAMES_PER_THREAD_MAX = 1 << 20,
    FRAMES_MAX = 1 << 21,
    FRAMES_PER_CLOCK_CHECK = 256,
    /* A sleeping thread's frames are nearly always in the page of its sp and the next. */
    PAGES_PER_THREAD = 2,
    THREADS_PER_PREFETCH = TARGET_BATCH_MAX / PAGES_PER_THREAD,
};

struct walk {
    struct capture *capture;
    struct captured_thread *thread;
};

struct unwinder *capture_unwinder(struct capture *capture)
{
    if (!capture->unwinder)
        capture->unwinder =
            unwinder_create(&capture->process, (enum option_unwind)capture->options->unwind);
    return capture->unwinder;
}

static void record_registers(struct capture *capture, struct captured_thread *thread)
{
    struct report_thread *reported = thread->reported;
    int64_t wanted = capture->options->registers;
    if (wanted == REGISTERS_NONE || (wanted == REGISTERS_CRASHED && !reported->crashed))
        return;
    reported->registers = arena_alloc(&capture->report->arena,
                                      arch.shown_register_count * sizeof *reported->registers);
    for (size_t i = 0; i < arch.shown_register_count; i++) {
        const struct register_name *shown = &arch.shown_registers[i];
        if (registers_has(&thread->registers, (uint64_t)shown->number))
            reported->registers[reported->register_count++] =
                (struct report_register){shown->name, thread->registers.values[shown->number]};
    }
}

static void record_frame(struct capture *capture, struct stack *stack,
                         const struct unwind_cursor *cursor)
{
    /* Without the hook, its interposers' frames would not be there. One that is running stays. */
    uint64_t address = cursor->registers.values[arch.pc];
    if (cursor->kind == SITE_RETURN && !cursor->is_signal_return && capture->hook &&
        address >= capture->hook->start && address < capture->hook->end)
        return;
    struct site *site = capture_site(capture, address, cursor->kind);
    site->is_signal_return = cursor->is_signal_return;
    stack_push(stack, site, cursor->trust);
    capture->frame_count++;
}

static void note_early_end(const struct walk *walk, enum unwind_result result,
                           const struct unwind_cursor *cursor)
{
    struct report *report = walk->capture->report;
    int32_t tid = walk->thread->reported->tid;
    if (result == UNWIND_BAD_RETURN)
        report_note(report, "stack-corrupt",
                    "thread %d: the stack ends early, at a return address "
                    "that is not code; it has probably been overwritten",
                    tid);
    else if (result == UNWIND_LOOPED)
        report_note(report, "stack-corrupt",
                    "thread %d: the stack ends early, where its frames "
                    "turn back on themselves",
                    tid);
    else if (result == UNWIND_UNREADABLE)
        report_note(report, "stack-corrupt",
                    "thread %d: the stack ends early; there is no caller "
                    "to be read at sp 0x%" PRIx64,
                    tid, cursor->registers.values[arch.sp]);
    else if (result == UNWIND_NO_WAY && walk->capture->options->unwind != UNWIND_FAST)
        report_note(report, "no-unwind-info",
                    "thread %d: the stack ends early, in code that has "
                    "no unwind information",
                    tid);
}

static bool may_go_on(const struct walk *walk, size_t steps)
{
    struct capture *capture = walk->capture;
    bool too_many = steps >= FRAMES_PER_THREAD_MAX || capture->frame_count >= FRAMES_MAX;
    if (!too_many && (steps % FRAMES_PER_CLOCK_CHECK || !deadline_passed(capture->deadline)))
        return true;
    capture->report->incomplete = true;
    report_note(capture->report, too_many ? "limit" : "deadline",
                "thread %d: unwinding stopped after %zu frames, %s", walk->thread->reported->tid,
                steps, too_many ? "at the limit" : "for lack of time");
    return false;
}

static void walk_stack(void *argument)
{
    const struct walk *walk = argument;
    struct capture *capture = walk->capture;
    record_registers(capture, walk->thread);
    struct unwind_cursor cursor;
    unwinder_start(capture_unwinder(capture), &walk->thread->registers, &cursor);
    enum unwind_result result;
    size_t steps = 0;
    do {
        record_frame(capture, &walk->thread->reported->stack, &cursor);
        if (!may_go_on(walk, ++steps))
            return;
    } while ((result = unwinder_step(capture->unwinder, &cursor)) == UNWIND_MOVED);
    note_early_end(walk, result, &cursor);
}

static void prefetch_stacks(struct capture *capture, size_t first)
{
    uint64_t addresses[TARGET_BATCH_MAX];
    size_t count = 0;
    for (size_t i = first; i < MIN(capture->thread_count, first + THREADS_PER_PREFETCH); i++) {
        for (size_t page = 0; page < PAGES_PER_THREAD; page++)
            addresses[count++] =
                capture->threads[i].registers.values[arch.sp] + page * CACHE_PAGE_SIZE;
    }
    page_cache_prefetch(capture->process.memory, addresses, count);
}

static void note_threads_left(void *argument)
{
    const struct walk *walk = argument;
    struct capture *capture = walk->capture;
    capture->report->incomplete = true;
    report_note(capture->report, "deadline", "there was no time to unwind the last %td threads",
                capture->threads + capture->thread_count - walk->thread);
}

void capture_stacks(struct capture *capture)
{
    for (size_t i = 0; i < capture->thread_count; i++) {
        struct walk walk = {capture, &capture->threads[i]};
        if (i && deadline_passed(capture->deadline)) {
            report_attempt(capture->report, "adding a note", note_threads_left, &walk);
            return;
        }
        if (i % THREADS_PER_PREFETCH == 0)
            prefetch_stacks(capture, i);
        if (walk.thread->registers.known)
            capture_attempt(capture, "unwinding a stack", walk_stack, &walk);
    }
}
