/* Puts script frames into the report's stacks, each before the machine frame that runs it. */
#include "backtracer/base/alloc.h"
#include "backtracer/inspect/scripts/reading.h"

static struct frame frame_for(struct report *report, const struct script_stack *scripts,
                              size_t index, const struct frame *runner)
{
    const struct script_frame *read = &scripts->frames[index];
    struct source_call *call = arena_alloc(&report->arena, sizeof *call);
    *call = (struct source_call){read->function, read->file, read->line, read->column};
    struct site *site = arena_alloc(&report->arena, sizeof *site);
    *site = (struct site){runner->site->address,
                          runner->site->verdict,
                          runner->site->kind,
                          .image = runner->site->image,
                          .offset = runner->site->offset,
                          .calls = call,
                          .call_count = 1,
                          .script = scripts->language};
    return (struct frame){site, runner->index, .trust = runner->trust, .inlined = read->inlined};
}

static void merge(struct report *report, struct report_thread *thread, struct script_stack *scripts)
{
    const struct stack *native = &thread->stack;
    if (!scripts->count || !native->count)
        return;
    struct frame *merged = alloc_zeroed(native->count + scripts->count, sizeof *merged);
    size_t count = 0, next = 0;
    for (const struct frame *frame = native->frames; frame < native->frames + native->count;
         frame++) {
        while (frame_is_machine(frame) && next < scripts->count &&
               scripts->frames[next].machine == frame->index)
            merged[count++] = frame_for(report, scripts, next++, frame);
        merged[count++] = *frame;
    }
    if (next < scripts->count)
        notes_add(&report->notes, NOTE_SCRIPTS_UNPAIRED,
                  "thread %d: the last script frames are shown apart, since their place is unknown",
                  thread->tid);
    while (next < scripts->count)
        merged[count++] = frame_for(report, scripts, next++, &native->frames[native->count - 1]);
    free(thread->stack.frames);
    thread->stack.frames = merged;
    thread->stack.count = thread->stack.capacity = count;
    free(scripts->frames);
    *scripts = (struct script_stack){0};
}

void inspect_merge_first_scripts(struct inspection *inspection)
{
    if (inspection->scripts && inspection->report->thread_count)
        merge(inspection->report, inspection->report->threads[0], &inspection->scripts[0]);
}

void inspect_merge_scripts(struct inspection *inspection)
{
    for (size_t i = 0; inspection->scripts && i < inspection->report->thread_count; i++)
        merge(inspection->report, inspection->report->threads[i], &inspection->scripts[i]);
}
