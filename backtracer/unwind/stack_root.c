#include "backtracer/unwind/stack_root.h"

#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/target/memory/image_exports.h"
#include "backtracer/unwind/code_walk.h"
#include "backtracer/unwind/guess.h"

enum {
    /* Bytes from an entry point to the end of its last call. */
    PROGRAM_ENTRY_MAX = 32,
    LOADER_ENTRY_MAX = 128,
    /* What alignment and a few arguments can put between a root and the top of its stack. */
    TOP_MARGIN = 64,
};

bool stack_root_is_start(struct process *process, const struct unwind_cursor *frame)
{
    uint64_t instruction = frame->registers.values[arch.pc] - (frame->kind == SITE_RETURN);
    const struct image *image = process_image_at(process, instruction);
    if (!image)
        return false;
    uint64_t distance = instruction - (image->bias + image->header.e_entry);
    if (image->is_program && frame->kind == SITE_RETURN && distance < PROGRAM_ENTRY_MAX)
        return true;
    /* Other libraries have an entry point too, which means nothing. */
    if (distance < LOADER_ENTRY_MAX &&
        image_exports_find(image, process->memory, "_dl_debug_state"))
        return true;
    return arch.code && arch.code->starts_thread(process->memory, &frame->registers);
}

static bool holds(const struct mapping *mapping, uint64_t address)
{
    return address >= mapping->start && address < mapping->end;
}

/* In the child of a fork, any thread can have the process's ID. */
static bool is_first_thread(const struct process *process, const struct thread *thread)
{
    return thread->tid == process->target->pid && !thread->started_by;
}

bool stack_root_is_on_fiber(const struct process *process, const struct unwind_cursor *frame)
{
    const struct thread *thread = frame->thread;
    /* A root's sp can be the very end of its stack. */
    const struct mapping *stack =
        memory_map_find(&process->map, frame->registers.values[arch.sp] - 1);
    if (!thread || !stack || !stack->writable || strcmp(stack->path, "[stack]") == 0 ||
        holds(stack, process->target->executable_name))
        return false;
    /* libc puts the descriptor of any other thread at the top of its stack. */
    return is_first_thread(process, thread) ||
           (thread->thread_pointer && !holds(stack, thread->thread_pointer));
}

/* What makecontext plants first moves the stack pointer past the arguments, from a register. */
static bool is_context_exit(struct process *process, uint64_t address)
{
    const struct image *image = process_image_at(process, address);
    if (!image || !arch.code)
        return image && image == process_libc(process);
    struct effect effect = arch.code->effect_at(process->memory, address);
    if (effect.kind == EFFECT_NONE) /* endbr64 */
        effect = arch.code->effect_at(process->memory, address + effect.size);
    return effect.kind == EFFECT_MOVE && effect.reg == arch.sp && effect.base != arch.sp &&
           effect.base != arch.fp;
}

bool stack_root_follows_no_call(struct process *process, const struct unwind_cursor *frame)
{
    return frame->kind == SITE_RETURN && !frame->is_signal_return &&
           !arch.follows_call(process->memory, frame->registers.values[arch.pc]);
}

bool stack_root_is_function(struct process *process, struct memory_cfi *cfi,
                            const struct unwind_cursor *frame, const struct unwind_cursor *caller)
{
    uint64_t address = caller->registers.values[arch.pc];
    if (stack_root_follows_no_call(process, caller))
        return memory_cfi_function_start(cfi, address) == address;
    /* The function before it may end in a call, as the one before abort() does. */
    if (!arch.code || caller->kind != SITE_RETURN || caller->is_signal_return ||
        !stack_root_is_on_fiber(process, frame) ||
        memory_cfi_function_start(cfi, address) != address)
        return false;
    uint64_t instruction = frame->registers.values[arch.pc] - (frame->kind == SITE_RETURN);
    uint64_t slot = caller->registers.values[arch.sp] - sizeof address;
    struct frame_exit exit;
    /* Such a call never returns. That it leads elsewhere is not enough: no walk finds a catch. */
    return arch.code->callee(process->memory, address) !=
               memory_cfi_function_start(cfi, instruction) &&
           code_walk_to_return(process, &frame->registers, frame->kind == SITE_RETURN, &exit) ==
               CODE_CONFIRMS &&
           exit.return_slot == slot &&
           code_walk_from_call(process, &frame->registers, address, &exit) == CODE_REFUTES;
}

bool stack_root_may_be_planted(struct process *process, const struct unwind_cursor *frame)
{
    const struct thread *thread = frame->thread;
    bool is_own_stack_unknown =
        thread && !thread->thread_pointer && !is_first_thread(process, thread);
    return is_own_stack_unknown || stack_root_is_on_fiber(process, frame) ||
           is_context_exit(process, frame->registers.values[arch.pc]);
}

bool stack_root_ends_fiber(struct process *process, const struct unwind_cursor *frame,
                           const struct unwind_cursor *caller)
{
    if (!stack_root_is_on_fiber(process, frame))
        return false;
    uint64_t top = memory_map_find(&process->map, frame->registers.values[arch.sp] - 1)->end;
    uint64_t at = caller->registers.values[arch.sp], word;
    if (top - at > TOP_MARGIN)
        return !caller->registers.values[arch.pc];
    /* Small frames fit in the margin too, and then the true root is still there. */
    for (; at < top && page_cache_read_word(process->memory, at, &word); at += sizeof word) {
        if (guess_is_return_address(process, word) ||
            (process_is_executable(process, word) && is_context_exit(process, word)))
            return false;
    }
    return true;
}
