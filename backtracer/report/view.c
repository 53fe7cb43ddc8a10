#include "backtracer/report/view.h"

#include <string.h>
#include <sys/ioctl.h>

#include "backtracer/base/alloc.h"

enum {
    USUAL_TERMINAL_WIDTH = 80
};

static const struct preset {
    enum option_threads threads;
    enum option_registers registers;
    enum option_images images;
    enum option_source source;
} presets[] = {
    [PRESET_FRIENDLY] = {THREADS_CRASHED, REGISTERS_NONE, IMAGES_NONE, SOURCE_YES},
    [PRESET_MEDIUM] = {THREADS_CRASHED, REGISTERS_CRASHED, IMAGES_MENTIONED, SOURCE_YES},
    [PRESET_FULL] = {THREADS_ALL, REGISTERS_CRASHED, IMAGES_MENTIONED, SOURCE_NO},
};

static bool terminal_wants_color(void)
{
    const char *refusal = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    return !(refusal && *refusal) && !(terminal && strcmp(terminal, "dumb") == 0);
}

struct options preset_resolve(const struct options *given, enum option_format format,
                              bool to_terminal)
{
    struct options options = *given;
    bool is_watched = to_terminal && format == FORMAT_TEXT;
    options.format = format;
    if (options.preset == PRESET_AUTO)
        options.preset = is_watched ? PRESET_FRIENDLY : PRESET_FULL;
    if (options.color == WHEN_TTY)
        options.color = is_watched && terminal_wants_color() ? WHEN_YES : WHEN_NO;

    const struct preset *preset = &presets[options.preset];
    if (options.threads == THREADS_PRESET)
        options.threads = preset->threads;
    if (options.registers == REGISTERS_PRESET)
        options.registers = preset->registers;
    if (options.images == IMAGES_PRESET)
        options.images = preset->images;
    if (options.source == SOURCE_PRESET)
        options.source = preset->source;
    return options;
}

struct view view_for(const struct report *report, const struct options *options,
                     enum option_format format, int output)
{
    struct winsize window;
    bool to_terminal = ioctl(output, TIOCGWINSZ, &window) == 0;
    struct view view = {report, preset_resolve(options, format, to_terminal)};
    if (!report_has_thread_at_fault(report))
        view.options.threads = THREADS_ALL;
    if (to_terminal)
        view.width = window.ws_col ? window.ws_col : USUAL_TERMINAL_WIDTH;
    return view;
}

size_t view_thread_count(const struct view *view)
{
    size_t count = view->report->thread_count;
    return view->options.threads == THREADS_CRASHED ? MIN(count, 1) : count;
}

bool view_shows_registers(const struct view *view, const struct report_thread *thread)
{
    int64_t wanted = view->options.registers;
    return thread->register_count &&
           (wanted == REGISTERS_ALL || (wanted == REGISTERS_CRASHED && thread->crashed));
}

void view_walk(const struct view *view, const struct stack *stack, struct frame_walk *walk)
{
    frame_walk_init(walk, stack, view->options.limit, view->options.top);
}

static void mark_image(const struct frame *frame, bool *listed)
{
    if (frame && frame->site->image)
        listed[frame->site->image->index] = true;
}

static void mark_mentioned(const struct view *view, const struct stack *stack, bool *listed)
{
    struct frame_walk walk;
    view_walk(view, stack, &walk);
    for (struct shown_frame shown; frame_walk_next(&walk, &shown);)
        mark_image(shown.frame, listed);
}

bool *view_listed_images(const struct view *view)
{
    const struct report *report = view->report;
    bool *listed = alloc_zeroed(report->image_count, sizeof *listed);
    /* The frames of a heap's objects are not in the report, and may be in any of its images. */
    for (size_t i = 0; i < report->image_count; i++)
        listed[i] = view->options.images == IMAGES_ALL || report->allocation_stack_count;
    for (size_t i = 0; i < view_thread_count(view); i++) {
        const struct report_thread *thread = report->threads[i];
        mark_mentioned(view, &thread->stack, listed);
        mark_image(stack_origin(&thread->origin), listed);
    }
    for (size_t i = 0; i < report->cause.overflow.cycle.count; i++)
        mark_image(&report->cause.overflow.cycle.frames[i], listed);
    const struct misuse *misuse = &report->cause.misuse;
    const struct stack *stacks[] = {&misuse->freed_again_at, &misuse->freed_at,
                                    &misuse->allocated_at};
    for (size_t i = 0; i < COUNT_OF(stacks); i++) {
        for (size_t frame = 0; frame < stacks[i]->count; frame++)
            mark_image(&stacks[i]->frames[frame], listed);
    }
    for (size_t i = 0; i < report->journal_count; i++) {
        for (size_t entry = 0; entry < report->journals[i].entry_count; entry++)
            mark_mentioned(view, &report->journals[i].entries[entry].stack, listed);
    }
    return listed;
}
