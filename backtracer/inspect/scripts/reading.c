#include "backtracer/inspect/scripts/reading.h"

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"
#include "backtracer/target/memory/image_exports.h"

enum {
    FRAME_COST = 512 /* with its site, its names and its line in the report */
};

bool script_add_frame(struct script_reading *reading, size_t thread, struct script_frame frame)
{
    struct snapshot *snapshot = reading->inspection->snapshot;
    struct script_stack *stack = &reading->inspection->scripts[thread];
    if (stack->count == SCRIPT_FRAMES_MAX || snapshot->memory_left < FRAME_COST ||
        deadline_passed(snapshot->deadline)) {
        snapshot->notes->incomplete = true;
        script_note_partial(reading, thread, "there was no room or time for more");
        return false;
    }
    snapshot->memory_left -= FRAME_COST;
    stack->frames = alloc_grow(stack->frames, &stack->capacity, stack->count + 1, sizeof frame);
    frame.language = reading->language;
    stack->frames[stack->count++] = frame;
    return true;
}

size_t script_frame_holding(const struct script_reading *reading, size_t thread, uint64_t address)
{
    const struct machine_stack *stack = &reading->inspection->snapshot->selected[thread].stack;
    uint64_t sp = 0;
    for (size_t i = 0; i < stack->count; i++) {
        const struct machine_frame *caller = machine_stack_at(stack, i);
        uint64_t callers_sp = machine_stack_registers(stack, i).values[arch.sp];
        if (sp && caller->kind == SITE_RETURN && !caller->follows_gap && address >= sp &&
            address < callers_sp)
            return i - 1;
        sp = callers_sp;
    }
    return SCRIPT_UNPAIRED;
}

uint64_t script_export(const struct script_reading *reading, const char *name)
{
    return image_exports_find(reading->image, reading->inspection->process->memory, name);
}

void script_note_unknown(struct script_reading *reading, const char *version)
{
    notes_add(&reading->inspection->report->notes, NOTE_SCRIPTS_UNKNOWN,
              "the frames of %s cannot be read, so there are only native ones", version);
}

void script_note_partial(struct script_reading *reading, size_t thread, const char *why)
{
    struct report *report = reading->inspection->report;
    notes_add(&report->notes, NOTE_SCRIPTS_PARTIAL, "thread %d may lack script frames: %s",
              report->threads[thread]->tid, why);
}
