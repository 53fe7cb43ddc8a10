#include "backtracer/inspect/runtimes/v8/v8.h"

#include "backtracer/arch/arch.h"
#include "backtracer/inspect/runtimes/v8/frame.h"

enum {
    FRAME_RECORD_SIZE = 16 /* the caller's frame pointer, and the return address */
};

/* V8's code has no unwind tables. A frame of C++ may hold the same pointers by chance. */
static bool may_be_generated(struct script_reading *reading, const struct machine_frame *frame,
                             const struct machine_frame *caller)
{
    if (caller->trust == TRUST_CFI || frame->is_signal_return)
        return false;
    const struct image *image = process_image_at(reading->inspection->process, frame->pc);
    return !image || image == reading->image || image->original == reading->image;
}

/* Returns why frames may be missing, or NULL. */
static const char *read_thread(struct script_reading *reading, struct v8_heap *heap, size_t thread)
{
    const struct machine_stack *stack = &reading->inspection->snapshot->selected[thread].stack;
    const char *why = NULL;
    bool has_frames = false;
    enum v8_callees callees = V8_CALLEES_NONE;
    for (size_t i = 0; i + 1 < stack->count; i++) {
        const struct machine_frame *frame = machine_stack_at(stack, i);
        const struct machine_frame *caller = machine_stack_at(stack, i + 1);
        if (frame->may_be_stale || (frame->follows_gap && has_frames))
            return has_frames ? "its native stack is broken" : NULL;
        if (frame->kind == SITE_PC)
            callees = V8_CALLEES_NONE;
        if (!may_be_generated(reading, frame, caller)) {
            callees = MAX(callees, V8_CALLEES_NATIVE);
            continue;
        }
        if (!caller->registers_at)
            return has_frames ? "its stack is too deep" : NULL;

        struct registers registers = machine_stack_registers(stack, i);
        struct v8_frame own = {frame->pc, registers.values[arch.sp], registers.values[arch.fp],
                               callees};
        callees = MAX(callees, V8_CALLEES_STUBS);
        /* A stub without a frame has its caller's frame pointer. */
        if (!registers_has(&registers, arch.fp) || own.fp < own.sp ||
            machine_stack_registers(stack, i + 1).values[arch.sp] != own.fp + FRAME_RECORD_SIZE)
            continue;

        const struct v8_place *place = v8_frame_read(heap, &own);
        /* To go on would show a function as called by one that did not call it. */
        if (place->is_damaged && has_frames)
            return "one of them could not be read";
        if (place->is_damaged && own.callees != V8_CALLEES_NONE)
            why = "the innermost could not be read";
        if (place->may_lack_inlined)
            why = "V8 does not record which calls were inlined at one place";
        for (size_t j = 0; j < place->count; j++) {
            struct script_frame script = place->frames[j];
            script.machine = i;
            if (!script_add_frame(reading, thread, script))
                return NULL;
            has_frames = true;
            callees = V8_CALLEES_SCRIPT;
        }
    }
    return why;
}

void v8_read(struct script_reading *reading)
{
    struct inspection *inspection = reading->inspection;
    struct v8_layout layout;
    if (!v8_layout_read(&layout, reading))
        return;
    CLEANUP(v8_heap_deinit)
    struct v8_heap heap = {inspection->process, &layout, &inspection->report->arena};
    for (size_t i = 0; i < inspection->report->thread_count; i++) {
        const char *why = read_thread(reading, &heap, i);
        if (why)
            script_note_partial(reading, i, why);
    }
}
