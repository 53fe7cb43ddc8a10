/* An excerpt's threads, each where the report has it: outside the hook's handlers. */
#include "backtracer/output/memory_files/excerpt.h"

#include "backtracer/arch/arch.h"

enum {
    HANDLER_FRAMES_MAX = 256
};

/* A thread that is shown as an earlier signal found it has the rest in that signal's frame. */
static bool read_from_handlers(struct snapshot *snapshot, const struct excerpt_thread *listed,
                               struct vector_registers *vectors)
{
    struct page_cache *memory = snapshot->process.memory;
    uint64_t context = listed->thread->signal_context;
    if (!context)
        return false;
    if (vectors_read(vectors, memory, context, &listed->registers))
        return true;
    struct registers latest = {0};
    registers_set(&latest, arch.sp, context - vectors_context_of_trampoline(0));
    if (!arch.leave_signal_frame(memory, &latest, &(struct signal_info){0}))
        return false;
    struct unwinder *unwinder = snapshot_unwinder(snapshot);
    struct unwind_cursor cursor;
    unwinder_start(unwinder, &latest, &cursor);
    for (int i = 0; i < HANDLER_FRAMES_MAX; i++) {
        context = vectors_context_of_trampoline(cursor.registers.values[arch.sp]);
        if (cursor.is_signal_return && vectors_read(vectors, memory, context, &listed->registers))
            return true;
        if (unwinder_step(unwinder, &cursor) != STEP_FOUND_CALLER)
            break;
    }
    return false;
}

static const struct vector_registers *find_vectors(struct excerpt *excerpt,
                                                   const struct excerpt_thread *listed)
{
    const struct thread *thread = listed->thread;
    uint64_t sp = listed->registers.values[arch.sp];
    if (thread->vectors && sp == thread->registers.values[arch.sp] &&
        sp != excerpt->snapshot->first.registers.values[arch.sp])
        return thread->vectors;
    struct vector_registers *vectors = arena_alloc(&excerpt->arena, sizeof *vectors);
    return read_from_handlers(excerpt->snapshot, listed, vectors) ? vectors : NULL;
}

void excerpt_list_threads(struct excerpt *excerpt)
{
    const struct snapshot *snapshot = excerpt->snapshot;
    if (!snapshot->selected_count || !snapshot->selected->thread->registers.known)
        return;
    excerpt->threads =
        arena_alloc(&excerpt->arena, snapshot->selected_count * sizeof *excerpt->threads);
    for (size_t i = 0; i < snapshot->selected_count; i++) {
        const struct snapshot_thread *selected = &snapshot->selected[i];
        struct excerpt_thread listed = {selected->thread, &selected->stack,
                                        selected->thread->registers};
        if (!listed.registers.known)
            continue;
        if (selected->stack.count &&
            machine_stack_at(&selected->stack, 0)->pc != listed.registers.values[arch.pc])
            listed.registers = machine_stack_registers(&selected->stack, 0);
        listed.vectors = find_vectors(excerpt, &listed);
        excerpt->threads[excerpt->thread_count++] = listed;
    }
}
