#include "backtracer/cli/display.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/base/memory_budget.h"
#include "backtracer/cli/command.h"
#include "backtracer/output/destinations/format.h"
#include "backtracer/report/fingerprint.h"
#include "backtracer/report/symbol_notes.h"
#include "backtracer/symbols/pool/symbolizer.h"

static size_t count_named(const struct stack *stack)
{
    size_t count = 0;
    for (size_t i = 0; i < stack->count; i++)
        count += frame_call(&stack->frames[i])->function != NULL;
    return count;
}

void display_add_symbols(struct report *report, const struct options *options)
{
    if (options->symbolicate == SYMBOLICATE_OFF)
        return;
    struct symbol_settings settings =
        symbol_settings_for(options, deadline_after(monotonic_ns(), options->deadline_ms));
    settings.memory_budget = memory_budget_left(memory_budget_for(options->max_memory), 0);
    const struct stack_overflow *overflow = &report->cause.overflow;
    size_t named = count_named(&overflow->cycle);
    size_t old_notes = report->notes.count;
    bool was_incomplete = report->notes.incomplete;
    report->notes.incomplete = false;
    struct symbolizer *symbolizer = symbolizer_create(report, &settings);
    symbolizer_wait_for_all(symbolizer);
    symbolizer_destroy(symbolizer);
    /* If this lookup was cut short too, an old note may be true again. */
    if (!report->notes.incomplete) {
        report->notes.incomplete = was_incomplete;
        symbol_notes_drop_outdated(report, old_notes);
    }
    if (count_named(&overflow->cycle) > named)
        report->cause.summary = cause_describe_overflow(overflow, &report->arena);
    if (report->fingerprint_basis == BASIS_OFFSETS)
        fingerprint_compute(report);
}

void display_report(const struct report *report, const struct options *options, bool follows_one)
{
    struct view view = view_for(report, options, options->format, STDOUT_FILENO);
    AUTO_BUFFER struct buffer rendered = {0};
    buffer_add(&rendered, follows_one ? formats[options->format].separator : "");
    formats[options->format].whole(&view, &rendered);
    display_write(rendered.bytes, rendered.length);
}

void display_write(const char *text, size_t size)
{
    if (fwrite(text, 1, size, stdout) < size || fflush(stdout) != 0) {
        complain("cannot write the report: %s", strerror(errno));
        _exit(EXIT_FAILURE);
    }
}
