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

struct revision revision_begin(struct report *report)
{
    struct revision revision = {report->notes.count, count_named(&report->cause.overflow.cycle),
                                report->notes.incomplete};
    report->notes.incomplete = false;
    revision.scripts = arena_alloc(&report->arena, report->thread_count * sizeof *revision.scripts);
    for (size_t i = 0; i < report->thread_count; i++)
        revision.scripts[i] = script_frames_take(&report->threads[i]->stack);
    return revision;
}

void revision_finish(const struct revision *revision, struct report *report)
{
    for (size_t i = 0; revision->scripts && i < report->thread_count; i++)
        script_frames_insert(&report->threads[i]->stack, &revision->scripts[i]);
    /* If this lookup was cut short too, an old note may be true again. */
    if (!report->notes.incomplete) {
        report->notes.incomplete = revision->was_incomplete;
        symbol_notes_drop_outdated(report, revision->note_count);
    }
    const struct stack_overflow *overflow = &report->cause.overflow;
    if (count_named(&overflow->cycle) > revision->named_in_cycle)
        report->cause.summary = cause_describe_overflow(overflow, &report->arena);
    const struct question *question = report->cause.question;
    if (question && !answer_is_empty(&question->answer))
        cause_take_answer(&report->cause, &report->arena);
    if (fingerprint_is_by_offsets(report))
        fingerprint_compute(report);
}
