#include "backtracer/inspect/variables/job.h"

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"
#include "backtracer/target/memory/tls.h"
#include "backtracer/unwind/memory_cfi.h"

void job_deinit(struct job *job)
{
    free(job->frames);
    free(job->results);
    address_table_deinit(&job->is_settled);
    arena_deinit(&job->own);
}

/*
 * The caller's registers, by the tables alone. The stack's next frame will not do: it may lie past
 * a hidden one, or be missing since the return address was overwritten.
 */
static bool leave_frame(struct snapshot *snapshot, const struct job_frame *frame,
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
    return result == STEP_FOUND_CALLER;
}

static const struct vector_registers *find_vectors(struct job *job, const struct job_frame *frame)
{
    struct snapshot *snapshot = job->inspection->snapshot;
    const struct snapshot_thread *selected = &snapshot->selected[frame->thread];
    const struct thread *thread = selected->thread;
    const struct registers *registers = &frame->state.registers;
    uint64_t context = thread->signal_context;
    if (frame->index) {
        struct registers trampoline = machine_stack_registers(&selected->stack, frame->index - 1);
        context = vectors_context_of_trampoline(trampoline.values[arch.sp]);
    } else if (thread->vectors && thread->registers.values[arch.sp] == registers->values[arch.sp]) {
        return thread->vectors;
    }
    struct vector_registers *vectors = arena_alloc(&job->own, sizeof *vectors);
    return context && vectors_read(vectors, snapshot->process.memory, context, registers) ? vectors
                                                                                          : NULL;
}

/* The program's own block is the first. Nothing public tells which is a library's. */
static uint64_t find_thread_block(struct process *process, const struct thread *thread,
                                  uint64_t instruction)
{
    const struct image *image = process_image_at(process, instruction);
    uint64_t blocks[TLS_MODULES_MAX];
    return image && image == process_program(process) && image_segment(image, PT_TLS) &&
                   thread->thread_pointer &&
                   tls_blocks(process->memory, thread->thread_pointer, blocks)
               ? blocks[0]
               : 0;
}

static void add_frame(struct job *job, size_t thread, size_t index, bool is_wanted)
{
    struct snapshot *snapshot = job->inspection->snapshot;
    const struct machine_stack *stack = &snapshot->selected[thread].stack;
    const struct machine_frame *found = machine_stack_at(stack, index);
    struct job_frame frame = {
        .state.registers = machine_stack_registers(stack, index),
        .state.is_in_call = found->kind == SITE_RETURN,
        .thread = thread,
        .index = index,
        .instruction = found->pc - (found->kind == SITE_RETURN),
        .is_wanted = is_wanted,
    };
    struct registers caller;
    if (leave_frame(snapshot, &frame, &caller)) {
        frame.state.cfa = caller.values[arch.sp];
        frame.has_caller =
            index + 1 < stack->count && found[1].kind == SITE_RETURN &&
            machine_stack_registers(stack, index + 1).values[arch.sp] == frame.state.cfa;
    }
    if (found->kind == SITE_PC)
        frame.state.vectors = find_vectors(job, &frame);
    frame.state.thread_block =
        find_thread_block(&snapshot->process, snapshot->selected[thread].thread, frame.instruction);
    job->frames = alloc_grow(job->frames, &job->frame_capacity, job->frame_count + 1, sizeof frame);
    job->frames[job->frame_count++] = frame;
}

bool job_add_thread(struct job *job, size_t thread, size_t inner, size_t outer)
{
    enum {
        CALLERS_MAX = 8 /* past the wanted ones, for what those were entered with */
    };
    const struct machine_stack *stack = &job->inspection->snapshot->selected[thread].stack;
    for (size_t i = 0; i < stack->count; i++) {
        const struct machine_frame *frame = machine_stack_at(stack, i);
        if (frame->trust > TRUST_CFI || frame->follows_gap || !frame->registers_at)
            break;
        if (job->frame_count == JOB_FRAMES_MAX)
            return false;
        bool is_wanted = i < inner || i >= outer;
        if (!frame->is_signal_return && (is_wanted || i - inner < CALLERS_MAX))
            add_frame(job, thread, i, is_wanted);
    }
    return true;
}
