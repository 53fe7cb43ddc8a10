/*
 * The calls that created a thread. In C that is one. std::thread and Rust's spawn put frames of
 * their own before the program's, which are unwound from the piece of stack that the hook saved.
 */
#include "backtracer/snapshot/snapshot.h"

#include "backtracer/arch/arch.h"
#include "backtracer/base/code_owner.h"
#include "backtracer/target/hook_data.h"

enum {
    ORIGIN_FRAMES_MAX = 6
};

/* Those runtimes all have thread-local variables. Most C programs have none, and skip the cost. */
static bool may_be_wrapper(struct snapshot *snapshot, uint64_t address)
{
    const struct image *image = process_image_at(&snapshot->process, address);
    return image &&
           (image_segment(image, PT_TLS) || code_owner_of_image(image->path) == OWNER_RUNTIME);
}

static void add_callers(struct snapshot *snapshot, struct machine_stack *origin,
                        struct unwind_cursor cursor, const struct saved_stack *saved)
{
    uint64_t copy = saved->copy.address, size = saved->copy.size;
    registers_set(&cursor.registers, arch.sp, copy);
    registers_set(&cursor.registers, arch.fp, saved->fp);
    while (origin->count < ORIGIN_FRAMES_MAX) {
        /* Saved frame pointers still point into the original. */
        uint64_t *fp = &cursor.registers.values[arch.fp];
        *fp = *fp - saved->sp < size ? *fp - saved->sp + copy : 0;
        if (unwinder_step(snapshot_unwinder(snapshot), &cursor) != STEP_FOUND_CALLER ||
            cursor.trust != TRUST_CFI || cursor.kind != SITE_RETURN ||
            cursor.registers.values[arch.sp] - copy > size)
            return;
        *fp = *fp - copy < size ? *fp - copy + saved->sp : *fp;
        machine_stack_push(origin, &cursor, false);
    }
}

void snapshot_unwind_origin(struct snapshot *snapshot, struct snapshot_thread *selected)
{
    const struct thread *thread = selected->thread;
    if (!thread->started_by)
        return;
    struct unwind_cursor cursor = {.kind = SITE_RETURN, .trust = TRUST_CONTEXT};
    registers_set(&cursor.registers, arch.pc, thread->started_by);
    selected->origin = machine_stack_begin(&snapshot->frames);
    machine_stack_push(&selected->origin, &cursor, false);
    struct saved_stack saved;
    if (thread->started_by == snapshot->plain_origin ||
        !may_be_wrapper(snapshot, thread->started_by))
        snapshot->plain_origin = thread->started_by;
    else if (hook_data_read_origin(snapshot->process.memory, thread, &saved))
        add_callers(snapshot, &selected->origin, cursor, &saved);
}
