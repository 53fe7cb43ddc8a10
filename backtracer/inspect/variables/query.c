#include "backtracer/inspect/variables/query.h"

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"
#include "backtracer/unwind/memory_cfi.h"

enum {
    CALLERS_MAX = 8, /* past the wanted frames, for what those were entered with */
    WALK_PERCENT = 25,
    MEMORY_DIVISOR = 8,
};

void query_deinit(struct query *query)
{
    free(query->frames);
    free(query->results);
    address_table_deinit(&query->is_settled);
    arena_deinit(&query->own);
}

/*
 * The caller's registers, by the tables alone. The stack's next frame will not do: it may lie past
 * a hidden one, or be missing since the return address was overwritten.
 */
static bool leave_frame(struct snapshot *snapshot, const struct query_frame *frame,
                        struct registers *caller)
{
    struct unwind_cursor cursor;
    unwinder_start(snapshot_unwinder(snapshot), &frame->state.registers, &cursor);
    cursor.kind = frame->state.is_in_call ? SITE_RETURN : SITE_PC;
    enum step_result result = unwinder_step(snapshot->unwinder, &cursor);
    *caller = cursor.registers;
    if (result == STEP_OUTERMOST || (result == STEP_FOUND_CALLER && cursor.trust == TRUST_CFI))
        return result == STEP_FOUND_CALLER;
    struct memory_cfi *cfi = memory_cfi_create(&snapshot->process);
    result = memory_cfi_step(cfi, frame->instruction, &frame->state.registers, caller);
    memory_cfi_destroy(cfi);
    if (result != STEP_FOUND_CALLER) {
        CLEANUP(file_cfi_deinit) struct file_cfi in_file = {0};
        result = file_cfi_step(&in_file, &snapshot->process, frame->instruction,
                               &frame->state.registers, caller);
    }
    return result == STEP_FOUND_CALLER;
}

/* `callee_sp` is that of the frame before it, which is then a signal's trampoline. */
static const struct vector_registers *
find_vectors(struct query *query, const struct query_frame *frame, uint64_t callee_sp)
{
    struct snapshot *snapshot = query->inspection->snapshot;
    const struct thread *thread = snapshot->selected[frame->thread].thread;
    const struct registers *registers = &frame->state.registers;
    if (thread->vectors && thread->registers.values[arch.sp] == registers->values[arch.sp])
        return thread->vectors;
    uint64_t context =
        frame->index ? vectors_context_of_trampoline(callee_sp) : thread->signal_context;
    struct vector_registers *vectors = arena_alloc(&query->own, sizeof *vectors);
    bool is_read = context && vectors_read(vectors, snapshot->process.memory, context, registers);
    return is_read ? vectors : NULL;
}

static void add_frame(struct query *query, struct query_frame frame, uint64_t callee_sp)
{
    struct snapshot *snapshot = query->inspection->snapshot;
    struct registers caller;
    frame.instruction = frame.state.registers.values[arch.pc] - frame.state.is_in_call;
    if (leave_frame(snapshot, &frame, &caller))
        frame.state.cfa = caller.values[arch.sp];
    if (!frame.state.is_in_call)
        frame.state.vectors = find_vectors(query, &frame, callee_sp);
    query->frames =
        alloc_grow(query->frames, &query->frame_capacity, query->frame_count + 1, sizeof frame);
    query->frames[query->frame_count++] = frame;
}

/* The snapshot keeps no registers deep in a recursion. What began it is worth a second walk. */
static bool move_to(struct query *query, const struct machine_stack *stack, size_t index,
                    struct unwind_cursor *cursor)
{
    const struct machine_frame *frame = machine_stack_at(stack, index);
    if (frame->registers_at) {
        *cursor = (struct unwind_cursor){machine_stack_registers(stack, index), frame->kind,
                                         .is_signal_return = frame->is_signal_return};
        return true;
    }
    struct unwinder *unwinder = snapshot_unwinder(query->inspection->snapshot);
    return unwinder_step(unwinder, cursor) == STEP_FOUND_CALLER && cursor->trust == TRUST_CFI &&
           cursor->registers.values[arch.pc] == frame->pc;
}

bool query_add_thread(struct query *query, size_t thread, size_t inner, size_t outer)
{
    const struct machine_stack *stack = &query->inspection->snapshot->selected[thread].stack;
    struct deadline walk_end = deadline_share(query->deadline, WALK_PERCENT);
    struct unwind_cursor cursor = {0};
    for (size_t i = 0; i < stack->count; i++) {
        const struct machine_frame *found = machine_stack_at(stack, i);
        uint64_t callee_sp = cursor.registers.values[arch.sp];
        if (found->trust > TRUST_CFI || found->follows_gap ||
            (!found->registers_at && deadline_passed(walk_end)) ||
            !move_to(query, stack, i, &cursor))
            break;
        if (query->frame_count >=
            MIN(QUERY_FRAMES_MAX, query->memory / MEMORY_DIVISOR / sizeof *query->frames))
            return false;
        struct query_frame frame = {{cursor.registers, .is_in_call = found->kind == SITE_RETURN},
                                    thread,
                                    i,
                                    .is_wanted = i < inner || i >= outer};
        if (!found->is_signal_return && (frame.is_wanted || i - inner < CALLERS_MAX))
            add_frame(query, frame, callee_sp);
    }
    return true;
}

bool query_is_caller(const struct query_frame *outer, const struct query_frame *inner)
{
    return outer->thread == inner->thread && outer->state.is_in_call &&
           outer->state.registers.values[arch.sp] == inner->state.cfa;
}
