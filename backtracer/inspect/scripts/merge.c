/* Turns what the readers found into frames of the report's stacks. */
#include "backtracer/base/alloc.h"
#include "backtracer/inspect/scripts/reading.h"
#include "backtracer/report/script_frames.h"

struct merger {
    struct report *report;
    struct address_table sites; /* the turns of a recursion share theirs */
};

static struct site *site_for(struct merger *merger, const struct script_frame *read,
                             struct site wanted)
{
    struct source_call call = {read->function, read->file, read->line, read->column};
    wanted.calls = &call;
    wanted.call_count = 1;
    uint64_t key = (wanted.address * 31 + (uintptr_t)call.function) * 31 + call.line;
    struct site *site = address_table_get(&merger->sites, key);
    if (site && site->address == wanted.address && site->kind == wanted.kind &&
        script_sites_match(site, &wanted))
        return site;

    struct source_call *kept = arena_alloc(&merger->report->arena, sizeof *kept);
    *kept = call;
    site = arena_alloc(&merger->report->arena, sizeof *site);
    *site = wanted;
    site->calls = kept;
    address_table_put(&merger->sites, key, site);
    return site;
}

static void merge_run(struct merger *merger, struct report_thread *thread,
                      const struct script_frame *frames, size_t count)
{
    struct stack made = {0};
    stack_reserve(&made, count);
    const struct frame *runner = thread->stack.frames, *last = runner + thread->stack.count - 1;
    bool is_unpaired = false; /* and then so are all the rest, which keeps them in order */
    for (size_t i = 0; i < count; i++) {
        const struct script_frame *read = &frames[i];
        while (runner < last &&
               (is_unpaired || runner->index != read->machine || !frame_is_machine(runner)))
            runner++;
        is_unpaired |= runner->index != read->machine;
        const struct site *at = runner->site;
        struct site *site =
            site_for(merger, read,
                     (struct site){at->address, at->verdict, at->kind, .image = at->image,
                                   .offset = at->offset, .script = read->language,
                                   .is_unpaired = is_unpaired, .is_builtin = read->is_builtin});
        made.frames[made.count++] =
            (struct frame){site, runner->index, .trust = runner->trust, .inlined = read->inlined};
    }
    if (is_unpaired)
        notes_add(&merger->report->notes, NOTE_SCRIPTS_UNPAIRED,
                  "thread %d: the last script frames are shown apart, since their place is unknown",
                  thread->tid);
    script_frames_insert(&thread->stack, &made);
}

/* A thread may pass through several runtimes, each of whose readers has added a run of frames. */
static void merge(struct merger *merger, struct report_thread *thread, struct script_stack *scripts)
{
    const struct script_frame *frames = scripts->frames;
    for (size_t first = 0, end = 0; thread->stack.count && first < scripts->count; first = end) {
        while (end < scripts->count && frames[end].language == frames[first].language)
            end++;
        merge_run(merger, thread, frames + first, end - first);
    }
    free(scripts->frames);
    *scripts = (struct script_stack){0};
}

static void merge_threads(struct inspection *inspection, size_t count)
{
    struct merger merger = {inspection->report};
    for (size_t i = 0; inspection->scripts && i < count; i++)
        merge(&merger, inspection->report->threads[i], &inspection->scripts[i]);
    address_table_deinit(&merger.sites);
}

void inspect_merge_first_scripts(struct inspection *inspection)
{
    merge_threads(inspection, MIN(inspection->report->thread_count, 1));
}

void inspect_merge_scripts(struct inspection *inspection)
{
    merge_threads(inspection, inspection->report->thread_count);
}
