/* Unwinds each thread into the report, and notes every stack that ends before it should. */
#include "backtracer/snapshot/capture.h"

#include "backtracer/arch/arch.h"

enum {
    FRAMES_PER_THREAD_MAX = 1 << 20,
    FRAMES_MAX = 1 << 21,
    /* Bytes: a frame in an array that doubles, and its line of text or JSON. */
    FRAME_KEPT_COST = 2 * sizeof(struct frame),
    FRAME_SHOWN_COST = 256,
    /* A stack that is begun gets this many, however little memory there is. */
    FRAMES_GUARANTEED = 64,
    FRAMES_PER_CLOCK_CHECK = 256,
    HOOK_FRAMES_MAX = 32,
    SLEEPER_TRIES_MAX = 8,
    /* A sleeping thread's frames are nearly always in the page of its sp and the next. */
    PAGES_PER_THREAD = 2,
    THREADS_PER_PREFETCH = TARGET_BATCH_MAX / PAGES_PER_THREAD,
};

struct walk {
    struct capture *capture;
    struct captured_thread *thread;
    uint64_t memory_floor; /* what this stack leaves for the later ones */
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

static bool is_in_hook(const struct capture *capture, uint64_t address)
{
    return capture->hook && address >= capture->hook->start && address < capture->hook->end;
}

/* Without the hook, its frames would not be there. Those that were found running stay. */
static bool is_hidden(const struct capture *capture, const struct report_thread *thread,
                      const struct unwind_cursor *cursor)
{
    const struct crash_context *context = &capture->process.target->context;
    const struct stack *stack = &thread->stack;
    if (cursor->is_signal_return || !is_in_hook(capture, cursor->registers.values[arch.pc]))
        return false;
    if (!stack->count)
        return (context->flags & WIRE_BY_CALL) && thread->tid == context->tid;
    return cursor->kind == SITE_RETURN &&
           !is_in_hook(capture, stack->frames[stack->count - 1].site->address);
}

static void record_frame(struct capture *capture, struct report_thread *thread,
                         const struct unwind_cursor *cursor)
{
    struct stack *stack = &thread->stack;
    uint64_t address = cursor->registers.values[arch.pc];
    if (is_hidden(capture, thread, cursor))
        return;
    struct site *site = capture_site(capture, address, cursor->kind);
    site->is_signal_return = cursor->is_signal_return;
    stack_push(stack, site, cursor->trust);
    if (!cursor->may_be_stale)
        stack->confirmed_count = stack->count;
    capture->frame_count++;

    int64_t limit = capture->options->limit;
    bool is_shown = limit == OPTION_UNLIMITED || stack->count <= (size_t)limit;
    uint64_t shown_cost = is_shown ? FRAME_SHOWN_COST : 0;
    capture->rendered_size += shown_cost;
    capture->memory_left = less_or_zero(capture->memory_left, FRAME_KEPT_COST + shown_cost);
}

static void note_early_end(const struct walk *walk, enum unwind_result result)
{
    static const char *const places[] = {
        [UNWIND_NO_WAY] = "in code that has no unwind information",
        [UNWIND_UNREADABLE] = "where no caller can be read; the stack pointer may be garbage",
        [UNWIND_BAD_RETURN] = "at a return address that is not code; it was probably overwritten",
        [UNWIND_LOOPED] = "where its frames turn back on themselves",
    };
    struct report *report = walk->capture->report;
    if (result == UNWIND_NO_WAY && walk->capture->options->unwind == UNWIND_FAST)
        notes_add(&report->notes, NOTE_NO_UNWIND_INFO,
                  "with unwind=fast, a stack ends where frame pointers do");
    else if (result != UNWIND_OUTERMOST)
        notes_add(
            &report->notes, result == UNWIND_NO_WAY ? NOTE_NO_UNWIND_INFO : NOTE_STACK_CORRUPT,
            "thread %d: the stack ends early, %s", walk->thread->reported->tid, places[result]);
}

static bool stop_walk(const struct walk *walk, size_t steps, enum note_code code, const char *why)
{
    walk->capture->report->notes.incomplete = true;
    notes_add(&walk->capture->report->notes, code,
              "thread %d: unwinding stopped after %zu frames, %s", walk->thread->reported->tid,
              steps, why);
    return false;
}

static bool may_go_on(const struct walk *walk, size_t steps)
{
    const struct capture *capture = walk->capture;
    if (steps >= FRAMES_PER_THREAD_MAX || capture->frame_count >= FRAMES_MAX)
        return stop_walk(walk, steps, NOTE_LIMIT, "at the limit");
    if (steps >= FRAMES_GUARANTEED && capture->memory_left <= walk->memory_floor)
        return stop_walk(walk, steps, NOTE_MEMORY, "for lack of memory");
    if (steps % FRAMES_PER_CLOCK_CHECK == 0 && deadline_passed(capture->deadline))
        return stop_walk(walk, steps, NOTE_DEADLINE, "for lack of time");
    return true;
}

/*
 * The hook can keep a thread in one of its own signal handlers, as when it carries on a call that a
 * dump interrupted. Without the hook, the thread would be where that signal found it.
 */
static void leave_hook_handlers(struct capture *capture, struct unwind_cursor *cursor)
{
    struct unwind_cursor ahead = *cursor;
    for (int step = 0; step < HOOK_FRAMES_MAX && cursor->kind == SITE_PC; step++) {
        bool was_trampoline = ahead.is_signal_return;
        bool is_ours = is_in_hook(capture, ahead.registers.values[arch.pc]) ||
                       (was_trampoline && ahead.kind == SITE_RETURN);
        if (!is_ours || unwinder_step(capture->unwinder, &ahead) != UNWIND_MOVED)
            return;
        if (was_trampoline) {
            ahead.trust = ahead.may_be_stale ? ahead.trust : cursor->trust;
            *cursor = ahead;
        }
    }
}

static void walk_frames(const struct walk *walk)
{
    struct capture *capture = walk->capture;
    struct captured_thread *thread = walk->thread;
    struct unwind_cursor cursor;
    unwinder_start(capture_unwinder(capture), &thread->registers, &cursor);
    if (!thread->reported->crashed)
        leave_hook_handlers(capture, &cursor);
    thread->registers = cursor.registers;
    record_registers(capture, thread);
    enum unwind_result result;
    for (size_t steps = 1;; steps++) {
        record_frame(capture, thread->reported, &cursor);
        if (!may_go_on(walk, steps))
            return;
        result = unwinder_step(capture->unwinder, &cursor);
        if (result != UNWIND_MOVED)
            break;
        if (cursor.kind == SITE_PC)
            leave_hook_handlers(capture, &cursor);
    }
    note_early_end(walk, result);
}

/* False if it woke meanwhile, so that the frames may be from different moments. */
static bool walk_sleeper_once(const struct walk *walk)
{
    struct capture *capture = walk->capture;
    struct captured_thread *thread = walk->thread;
    thread->registers = thread->unstopped->registers;
    uint64_t sp = thread->registers.values[arch.sp];
    const struct mapping *stack = memory_map_find(&capture->process.map, sp);
    page_cache_forget(capture->process.memory, sp, stack ? stack->end - 1 : sp);
    walk_frames(walk);
    return !unstopped_has_woken(capture, thread->unstopped);
}

static void walk_sleeper(const struct walk *walk)
{
    struct capture *capture = walk->capture;
    struct report *report = capture->report;
    struct report_thread *reported = walk->thread->reported;
    size_t note_count = report->notes.count;
    bool was_incomplete = report->notes.incomplete;
    bool has_place = walk->thread->registers.known;
    for (int try = 0; try < SLEEPER_TRIES_MAX; try++) {
        if ((try || !has_place) && !unstopped_look_again(capture, walk->thread->unstopped))
            break;
        /* Nothing of the last try may stay. */
        report->notes.count = note_count;
        report->notes.incomplete = was_incomplete;
        reported->stack.count = reported->stack.confirmed_count = reported->register_count = 0;
        if (walk_sleeper_once(walk))
            return;
    }
    report->notes.incomplete = true;
    notes_add(&report->notes, NOTE_THREAD_NOT_STOPPED, "thread %d was left in a system call, %s",
              reported->tid,
              reported->stack.count ? "and woke while its stack was read, which may be wrong"
                                    : "and its stack is unknown");
}

static void walk_stack(void *argument)
{
    const struct walk *walk = argument;
    const struct captured_thread *thread = walk->thread;
    capture_origin(walk->capture, thread);
    if (thread->unstopped && !thread->unstopped->was_missed)
        walk_sleeper(walk);
    else if (thread->registers.known)
        walk_frames(walk);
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
    capture->report->notes.incomplete = true;
    notes_add(&capture->report->notes, capture->memory_left ? NOTE_DEADLINE : NOTE_MEMORY,
              "there was no %s to unwind the last %td threads",
              capture->memory_left ? "time" : "memory",
              capture->threads + capture->thread_count - walk->thread);
}

void capture_stacks(struct capture *capture)
{
    for (size_t i = 0; i < capture->thread_count; i++) {
        struct walk walk = {capture, &capture->threads[i], capture->memory_left / 2};
        if (i && (!capture->memory_left || deadline_passed(capture->deadline))) {
            notes_attempt(&capture->report->notes, "adding a note", note_threads_left, &walk);
            return;
        }
        if (i % THREADS_PER_PREFETCH == 0)
            prefetch_stacks(capture, i);
        capture_attempt(capture, "unwinding a stack", walk_stack, &walk);
    }
}
