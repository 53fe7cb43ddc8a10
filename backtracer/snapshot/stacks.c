/* Unwinds each thread into machine frames, and notes every stack that ends before it should. */
#include "backtracer/snapshot/snapshot.h"

#include "backtracer/arch/arch.h"
#include "backtracer/target/sleepers.h"

enum {
    FRAMES_PER_THREAD_MAX = 1 << 20,
    FRAMES_MAX = 1 << 21,
    /* Deeper ones are a recursion's, and would cost several times what their addresses do. */
    FRAMES_WITH_REGISTERS = 1024,
    /* Bytes: a frame of the report, and its line of text or JSON. */
    FRAME_REPORTED_COST = 32,
    FRAME_SHOWN_COST = 256,
    /* A stack that is begun gets this many, however little memory there is. */
    FRAMES_GUARANTEED = 64,
    FRAMES_PER_CLOCK_CHECK = 256,
    HOOK_FRAMES_MAX = 32,
    SLEEPER_TRIES_MAX = 8,
    /* A sleeping thread's frames are nearly always in the page of its sp and the next. */
    PAGES_PER_THREAD_GUESSED = 2,
    PAGES_PER_THREAD_MAX = 8,
    ROOT_DEPTH_MAX = 64 * 1024,
};

struct walk {
    struct snapshot *snapshot;
    struct snapshot_thread *selected;
    struct thread *thread;
    struct machine_stack *stack;
    uint64_t memory_floor; /* what this stack leaves for the later ones */
};

static bool is_in_hook(const struct snapshot *snapshot, uint64_t address)
{
    return snapshot->hook && address >= snapshot->hook->start && address < snapshot->hook->end;
}

/* Without the hook, its frames would not be there. Those that were found running stay. */
static bool is_hidden(const struct walk *walk, const struct unwind_cursor *cursor)
{
    const struct event *event = &walk->snapshot->process.target->event;
    const struct machine_stack *stack = walk->stack;
    if (cursor->is_signal_return || !is_in_hook(walk->snapshot, cursor->registers.values[arch.pc]))
        return false;
    if (!stack->count)
        return event->is_by_call && walk->thread->tid == event->tid;
    return cursor->kind == SITE_RETURN &&
           !is_in_hook(walk->snapshot, machine_stack_at(stack, stack->count - 1)->pc);
}

static void record_frame(const struct walk *walk, const struct unwind_cursor *cursor)
{
    struct snapshot *snapshot = walk->snapshot;
    struct machine_stack *stack = walk->stack;
    if (is_hidden(walk, cursor))
        return;
    bool keeps_registers = !stack->count || (stack->count < FRAMES_WITH_REGISTERS &&
                                             snapshot->memory_left > walk->memory_floor);
    size_t cost = FRAME_REPORTED_COST + machine_stack_push(stack, cursor, keeps_registers);

    int64_t limit = snapshot->options->limit;
    bool is_shown = limit == OPTION_UNLIMITED || stack->count <= (size_t)limit;
    uint64_t shown_cost = is_shown ? FRAME_SHOWN_COST : 0;
    snapshot->rendered_size += shown_cost;
    snapshot->memory_left = less_or_zero(snapshot->memory_left, cost + shown_cost);
}

static bool is_left_out(struct process *process, uint64_t address)
{
    const struct mapping *mapping = memory_map_find(&process->map, address);
    return process->target->is_core && mapping && mapping->readable &&
           !page_cache_read(process->memory, address, &(char){0}, 1);
}

/* Then a stack that cannot be followed says nothing against the program. */
static bool lacks_evidence(struct process *process, const struct registers *registers)
{
    return is_left_out(process, registers->values[arch.pc]) ||
           is_left_out(process, registers->values[arch.sp]);
}

static void note_early_end(const struct walk *walk, enum step_result result,
                           const struct registers *last)
{
    static const char *const places[] = {
        [STEP_NOT_COVERED] = "in code that has no unwind information",
        [STEP_FAILED] = "where no caller can be read; the stack pointer may be garbage",
        [STEP_BAD_RETURN] = "at a return address that is not code; it was probably overwritten",
        [STEP_NO_CALL] = "at a return address that follows no call; it was probably overwritten",
        [STEP_LOOPED] = "where its frames turn back on themselves",
    };
    struct snapshot *snapshot = walk->snapshot;
    if (result == STEP_NOT_COVERED && snapshot->options->unwind == UNWIND_FAST)
        notes_add(snapshot->notes, NOTE_NO_UNWIND_INFO,
                  "with unwind=fast, a stack ends where frame pointers do");
    else if (result != STEP_OUTERMOST && lacks_evidence(&snapshot->process, last))
        notes_add(snapshot->notes, NOTE_CORE_PARTIAL,
                  "thread %d: the stack ends early, where its memory or its code is not at hand",
                  walk->thread->tid);
    else if (result != STEP_OUTERMOST)
        notes_add(snapshot->notes,
                  result == STEP_NOT_COVERED ? NOTE_NO_UNWIND_INFO : NOTE_STACK_CORRUPT,
                  "thread %d: the stack ends early, %s", walk->thread->tid, places[result]);
}

static bool stop_walk(const struct walk *walk, size_t steps, enum note_code code, const char *why)
{
    walk->snapshot->notes->incomplete = walk->stack->is_cut = true;
    notes_add(walk->snapshot->notes, code, "thread %d: unwinding stopped after %zu frames, %s",
              walk->thread->tid, steps, why);
    return false;
}

static bool may_go_on(const struct walk *walk, size_t steps)
{
    const struct snapshot *snapshot = walk->snapshot;
    if (steps >= FRAMES_PER_THREAD_MAX || snapshot->frames.count >= FRAMES_MAX)
        return stop_walk(walk, steps, NOTE_LIMIT, "at the limit");
    if (steps >= FRAMES_GUARANTEED && snapshot->memory_left <= walk->memory_floor)
        return stop_walk(walk, steps, NOTE_MEMORY, "for lack of memory");
    if (steps % FRAMES_PER_CLOCK_CHECK == 0 && deadline_passed(snapshot->deadline))
        return stop_walk(walk, steps, NOTE_DEADLINE, "for lack of time");
    return true;
}

/*
 * The hook can keep a thread in one of its own signal handlers, as when it carries on a call that a
 * dump interrupted. Without the hook, the thread would be where that signal found it.
 */
static void leave_hook_handlers(struct snapshot *snapshot, struct unwind_cursor *cursor)
{
    struct unwind_cursor ahead = *cursor;
    for (int step = 0; step < HOOK_FRAMES_MAX && cursor->kind == SITE_PC; step++) {
        bool was_trampoline = ahead.is_signal_return;
        bool is_ours = is_in_hook(snapshot, ahead.registers.values[arch.pc]) ||
                       (was_trampoline && ahead.kind == SITE_RETURN);
        if (!is_ours || unwinder_step(snapshot->unwinder, &ahead) != STEP_FOUND_CALLER)
            return;
        if (was_trampoline) {
            ahead.trust = ahead.may_be_stale ? ahead.trust : cursor->trust;
            *cursor = ahead;
        }
    }
}

static void walk_frames(const struct walk *walk)
{
    struct snapshot *snapshot = walk->snapshot;
    *walk->stack = machine_stack_begin(&snapshot->frames);
    struct unwind_cursor cursor;
    unwinder_start(snapshot_unwinder(snapshot), &walk->thread->registers, &cursor);
    cursor.thread = walk->thread;
    if (!walk->selected->crashed)
        leave_hook_handlers(snapshot, &cursor);
    enum step_result result;
    for (size_t steps = 1;; steps++) {
        record_frame(walk, &cursor);
        if (!may_go_on(walk, steps))
            return;
        result = unwinder_step(snapshot->unwinder, &cursor);
        if (result != STEP_FOUND_CALLER)
            break;
        if (cursor.kind == SITE_PC)
            leave_hook_handlers(snapshot, &cursor);
    }
    if (result == STEP_OUTERMOST &&
        walk->thread->thread_pointer - cursor.registers.values[arch.sp] < ROOT_DEPTH_MAX)
        snapshot->root_depth = walk->thread->thread_pointer - cursor.registers.values[arch.sp];
    note_early_end(walk, result, &cursor.registers);
}

/* False if it woke meanwhile, so that the frames may be from different moments. */
static bool walk_sleeper_once(const struct walk *walk)
{
    struct snapshot *snapshot = walk->snapshot;
    uint64_t sp = walk->thread->registers.values[arch.sp];
    const struct mapping *stack = memory_map_find(&snapshot->process.map, sp);
    page_cache_forget(snapshot->process.memory, sp, stack ? stack->end - 1 : sp);
    walk_frames(walk);
    return !sleeper_has_woken(snapshot->process.target, walk->thread);
}

static void walk_sleeper(const struct walk *walk)
{
    struct snapshot *snapshot = walk->snapshot;
    size_t note_count = snapshot->notes->count;
    bool was_incomplete = snapshot->notes->incomplete;
    bool has_place = walk->thread->registers.known;
    for (int try = 0; try < SLEEPER_TRIES_MAX; try++) {
        if ((try || !has_place) && !sleeper_look_again(snapshot->process.target, &snapshot->threads,
                                                       walk->thread, snapshot->deadline))
            break;
        /* Nothing of the last try may stay. */
        snapshot->notes->count = note_count;
        snapshot->notes->incomplete = was_incomplete;
        if (walk_sleeper_once(walk))
            return;
    }
    snapshot->notes->incomplete = true;
    notes_add(snapshot->notes, NOTE_THREAD_NOT_STOPPED, "thread %d was left in a system call, %s",
              walk->thread->tid,
              walk->stack->count ? "and woke while its stack was read, which may be wrong"
                                 : "and its stack is unknown");
}

static void walk_stack(void *argument)
{
    const struct walk *walk = argument;
    snapshot_unwind_origin(walk->snapshot, walk->selected);
    if (walk->thread->state == THREAD_ASLEEP)
        walk_sleeper(walk);
    else if (walk->thread->registers.known)
        walk_frames(walk);
}

/* libc starts every thread's stack at the same distance below its thread pointer. */
static size_t likely_page_count(const struct snapshot *snapshot, const struct thread *thread)
{
    uint64_t first = thread->registers.values[arch.sp] / CACHE_PAGE_SIZE;
    uint64_t last = (thread->thread_pointer - snapshot->root_depth) / CACHE_PAGE_SIZE;
    return snapshot->root_depth && last - first < PAGES_PER_THREAD_MAX ? last - first + 1
                                                                       : PAGES_PER_THREAD_GUESSED;
}

/* Returns the first thread that it had no room for. */
static size_t prefetch_stacks(struct snapshot *snapshot, size_t first)
{
    uint64_t addresses[MEMORY_BATCH_MAX];
    size_t count = 0, next = first;
    for (; next < snapshot->selected_count; next++) {
        const struct thread *thread = snapshot->selected[next].thread;
        size_t pages = likely_page_count(snapshot, thread);
        if (count + pages > MEMORY_BATCH_MAX)
            break;
        for (size_t page = 0; page < pages; page++)
            addresses[count++] = thread->registers.values[arch.sp] + page * CACHE_PAGE_SIZE;
    }
    page_cache_prefetch(snapshot->process.memory, addresses, count);
    return next;
}

static void note_threads_left(void *argument)
{
    const struct walk *walk = argument;
    struct snapshot *snapshot = walk->snapshot;
    snapshot->notes->incomplete = true;
    notes_add(snapshot->notes, snapshot->memory_left ? NOTE_DEADLINE : NOTE_MEMORY,
              "there was no %s to unwind the last %td threads",
              snapshot->memory_left ? "time" : "memory",
              snapshot->selected + snapshot->selected_count - walk->selected);
}

void snapshot_unwind(struct snapshot *snapshot)
{
    for (size_t i = 0, prefetched = 0; i < snapshot->selected_count; i++) {
        struct snapshot_thread *selected = &snapshot->selected[i];
        struct walk walk = {snapshot, selected, selected->thread, &selected->stack,
                            snapshot->memory_left / 2};
        if (i && (!snapshot->memory_left || deadline_passed(snapshot->deadline))) {
            notes_attempt(snapshot->notes, "adding a note", note_threads_left, &walk);
            return;
        }
        if (i == prefetched)
            prefetched = prefetch_stacks(snapshot, i);
        snapshot_attempt(snapshot, "unwinding a stack", walk_stack, &walk);
    }
}
