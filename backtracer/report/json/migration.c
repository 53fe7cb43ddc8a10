/*
 * The first writers of schema 1 gave two facts only in a sentence. They become data as such a
 * report is read, so that nothing else need look inside one.
 */
#include "backtracer/report/json/document.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/report/recursion.h"

/* A note gave the path of the image, or of a debug file that is named for it or its build ID. */
static bool is_about(const struct note *note, const struct report_image *image)
{
    AUTO_FREE char *itself = alloc_format("/%s ", basename(image->path));
    AUTO_FREE char *debug_file = alloc_format("/%s.debug ", basename(image->path));
    bool has_build_id = image->build_id && strlen(image->build_id) > 2;
    return strstr(note->text, itself) || strstr(note->text, debug_file) ||
           (has_build_id && strstr(note->text, image->build_id + 2));
}

static void find_image(const struct report *report, struct note *note)
{
    for (size_t i = 0; i < report->image_count && !note->image; i++) {
        if (is_about(note, report->images[i]))
            note->image = report->images[i]->path;
    }
}

/* "stack overflow: thread 7 used up its stack of 8 MiB in 900 turns of f -> g" */
static void find_cycle(struct report *report, const struct stack *stack)
{
    struct stack_overflow *overflow = &report->cause.overflow;
    const char *in = strstr(report->cause.summary, " in ");
    char *end;
    int64_t turns = in ? strtoll(in + strlen(" in "), &end, 10) : 0;
    if (turns <= 0 || strncmp(end, " turns of ", strlen(" turns of ")) != 0)
        return;
    overflow->opening = arena_substring(&report->arena, report->cause.summary,
                                        (size_t)(in - report->cause.summary));
    for (size_t first = 0; first < stack->count && !overflow->cycle.count; first++) {
        struct recursion recursion = recursion_at(stack, first);
        const struct frame *turn = &stack->frames[first];
        /* A short one on the way to the fault is not it. */
        size_t after = first + recursion.period * (recursion.repeats + 1);
        bool lasts = after >= stack->count;
        for (size_t i = first; i < MIN(after, stack->count); i++)
            lasts |= stack->frames[i].is_gap;
        for (size_t i = 0; recursion.repeats && (lasts || (int64_t)recursion.repeats == turns) &&
                           i < recursion.period;
             i++)
            *stack_push(&overflow->cycle, turn[i].site, turn[i].trust) = turn[i];
    }
    overflow->turns = overflow->cycle.count ? turns : 0;
}

void migrate_report(struct report *report)
{
    for (size_t i = 0; i < report->notes.count; i++) {
        if (note_has_trait(&report->notes.all[i], TRAIT_SYMBOLS) && report->notes.all[i].text)
            find_image(report, &report->notes.all[i]);
    }
    const struct report_cause *cause = &report->cause;
    if (cause->kind == CAUSE_STACK_OVERFLOW && !cause->overflow.tid && cause->summary &&
        report->thread_count)
        find_cycle(report, &report->threads[0]->stack);
}
