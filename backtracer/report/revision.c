#include "backtracer/report/revision.h"

#include "backtracer/report/fingerprint.h"
#include "backtracer/report/script_frames.h"
#include "backtracer/report/symbol_notes.h"

static size_t count_named(const struct stack *stack)
{
    size_t count = 0;
    for (size_t i = 0; i < stack->count; i++)
        count += frame_call(&stack->frames[i])->function != NULL;
    return count;
}

/* A cycle has no callers, so its folded code may go by another name than in the stack. */
static bool has_folded_code(const struct stack *cycle)
{
    for (size_t i = 0; i < cycle->count; i++) {
        if (cycle->frames[i].site->sharers.count)
            return true;
    }
    return false;
}

/* It grows as the first thread's frames gain names, files and inlined calls. */
static size_t detail_of(const struct report *report)
{
    size_t detail = 0;
    for (size_t i = 0; report->thread_count && i < report->threads[0]->stack.count; i++) {
        const struct source_call *call = frame_call(&report->threads[0]->stack.frames[i]);
        detail += 1 + (call->function != NULL) + (call->file != NULL);
    }
    return detail;
}

struct revision revision_begin(struct report *report)
{
    struct revision revision = {report->notes.count, count_named(&report->cause.overflow.cycle),
                                report->notes.incomplete};
    report->notes.incomplete = false;
    revision.first_detail = detail_of(report);
    revision.scripts = arena_alloc(&report->arena, report->thread_count * sizeof *revision.scripts);
    for (size_t i = 0; i < report->thread_count; i++)
        revision.scripts[i] = script_frames_take(&report->threads[i]->stack);
    return revision;
}

void revision_finish(const struct revision *revision, struct report *report)
{
    for (size_t i = 0; revision->scripts && i < report->thread_count; i++)
        script_frames_insert(&report->threads[i]->stack, &revision->scripts[i]);
    report->has_new_culprit = detail_of(report) != revision->first_detail;
    /* If this lookup was cut short too, an old note may be true again. */
    if (!report->notes.incomplete) {
        report->notes.incomplete = revision->was_incomplete;
        symbol_notes_drop_outdated(report, revision->note_count);
    }
    const struct stack_overflow *overflow = &report->cause.overflow;
    if (count_named(&overflow->cycle) > revision->named_in_cycle &&
        !has_folded_code(&overflow->cycle))
        report->cause.summary = cause_describe_overflow(overflow, &report->arena);
    if (report->cause.question && report->thread_count)
        cause_take_answer(&report->cause, &report->threads[0]->stack, &report->arena);
    if (fingerprint_is_by_offsets(report))
        fingerprint_compute(report);
}
