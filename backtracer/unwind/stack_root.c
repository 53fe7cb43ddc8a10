#include "backtracer/unwind/stack_root.h"

#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/target/memory/image_exports.h"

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
    return thread->tid == process->target->pid ||
           (thread->thread_pointer && !holds(stack, thread->thread_pointer));
}

bool stack_root_ends_fiber(const struct process *process, const struct unwind_cursor *frame,
                           const struct unwind_cursor *caller)
{
    const struct mapping *stack =
        memory_map_find(&process->map, frame->registers.values[arch.sp] - 1);
    return stack_root_is_on_fiber(process, frame) &&
           (!caller->registers.values[arch.pc] ||
            stack->end - caller->registers.values[arch.sp] <= TOP_MARGIN);
}
