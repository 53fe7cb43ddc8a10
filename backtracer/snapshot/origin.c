/*
 * The calls that created a thread. In C that is one. std::thread and Rust's spawn put frames of
 * their own before the program's, which are unwound from the piece of stack that the hook saved.
 */
#include "backtracer/snapshot/capture.h"

#include <stddef.h>
#include <string.h>

#include "backtracer/arch/arch.h"

enum {
    ORIGIN_FRAMES_MAX = 6
};

/* Those runtimes all have thread-local variables. Most C programs have none, and skip the cost. */
static bool may_be_wrapper(struct capture *capture, uint64_t address)
{
    const struct image *image = process_image_at(&capture->process, address);
    return image && (image_segment(image, PT_TLS) || strstr(image->path, "libc++"));
}

static void add_callers(struct capture *capture, struct stack *origin,
                        const struct wire_thread *record)
{
    struct wire_origin saved;
    if (!page_cache_read(capture->process.memory, record->origin, &saved,
                         offsetof(struct wire_origin, stack)))
        return;
    uint64_t copy = record->origin + offsetof(struct wire_origin, stack);
    uint64_t size = MIN(saved.size, sizeof saved.stack);
    struct registers registers = {0};
    registers_set(&registers, arch.pc, record->started_by);
    registers_set(&registers, arch.sp, copy);
    registers_set(&registers, arch.fp, saved.fp);

    struct unwind_cursor cursor = {registers, SITE_RETURN, TRUST_CONTEXT};
    while (origin->count < ORIGIN_FRAMES_MAX) {
        /* Saved frame pointers still point into the original. */
        uint64_t *fp = &cursor.registers.values[arch.fp];
        *fp = *fp - saved.sp < size ? *fp - saved.sp + copy : 0;
        if (unwinder_step(capture_unwinder(capture), &cursor) != UNWIND_MOVED ||
            cursor.trust != TRUST_CFI || cursor.kind != SITE_RETURN ||
            cursor.registers.values[arch.sp] - copy > size)
            return;
        *fp = *fp - copy < size ? *fp - copy + saved.sp : *fp;
        stack_push(origin, capture_site(capture, cursor.registers.values[arch.pc], SITE_RETURN),
                   TRUST_CFI);
    }
}

void capture_origin(struct capture *capture, const struct captured_thread *thread)
{
    const struct wire_thread *record =
        thread->unstopped ? &thread->unstopped->record : thread->record;
    if (!record || !record->started_by)
        return;
    struct stack *origin = &thread->reported->origin;
    stack_push(origin, capture_site(capture, record->started_by, SITE_RETURN), TRUST_CONTEXT);
    if (record->origin && may_be_wrapper(capture, record->started_by))
        add_callers(capture, origin, record);
}
