#include "backtracer/inspect/runtimes/ruby/ruby.h"

#include <string.h>

#include "backtracer/inspect/runtimes/ruby/pairing.h"
#include "backtracer/target/memory/tls.h"

enum {
    VERSION_SIZE = 16,
    TLS_SEARCHED_MAX = 1024,
    /* In rb_thread_t, these come before the name. */
    BLOCKING_BEFORE_NAME = RUBY_WORD,
    SCHEDULER_BEFORE_NAME = 2 * RUBY_WORD,
    ROOT_FIBER_BEFORE_NAME = 3 * RUBY_WORD,
    NAME_SHIFT_MAX = 2 * RUBY_WORD,
};

struct reader {
    struct ruby ruby;
    struct ruby_pairing pairing;
    uint64_t context_offset; /* from a thread pointer, where the last context was found */
};

static void reader_deinit(struct reader *reader)
{
    ruby_deinit(&reader->ruby);
    ruby_pairing_deinit(&reader->pairing);
}

static uint64_t context_in(const struct ruby *ruby, size_t thread, uint64_t variable)
{
    uint64_t ec = ruby_word(ruby, variable);
    return ruby_is_context(ruby, ec) && ruby_runs_on(ruby, thread, ec) ? ec : 0;
}

/* `ruby_current_ec` is thread-local, and from 3.3 not exported, so it is known by its value. */
static uint64_t find_context(struct reader *reader, size_t thread)
{
    const struct ruby *ruby = &reader->ruby;
    uint64_t pointer = ruby->reading->inspection->snapshot->selected[thread].thread->thread_pointer;
    const Elf64_Phdr *tls = image_segment(ruby->reading->image, PT_TLS);
    if (!pointer || !tls)
        return 0;
    uint64_t ec =
        reader->context_offset ? context_in(ruby, thread, pointer + reader->context_offset) : 0;
    if (ec)
        return ec;
    uint64_t blocks[TLS_MODULES_MAX];
    size_t count = tls_blocks(ruby->memory, pointer, blocks);
    for (size_t i = 0; i < count; i++) {
        for (uint64_t at = 0; at < MIN(tls->p_memsz, TLS_SEARCHED_MAX); at += RUBY_WORD) {
            if ((ec = context_in(ruby, thread, blocks[i] + at))) {
                reader->context_offset = blocks[i] + at - pointer;
                return ec;
            }
        }
    }
    return 0;
}

/* The name is nil or a string. It follows a scheduler, which is nil or an object, and a flag. */
static bool is_name_field(const struct ruby *ruby, uint64_t at)
{
    uint64_t name = ruby_word(ruby, at);
    uint64_t scheduler = ruby_word(ruby, at - SCHEDULER_BEFORE_NAME);
    return ruby_half_word(ruby, at - BLOCKING_BEFORE_NAME) <= 1 &&
           (scheduler == ruby->layout->nil || ruby_flags(ruby, scheduler)) &&
           (name == ruby->layout->nil || (ruby_flags(ruby, name) & RUBY_TYPE_MASK) == RUBY_STRING);
}

static void describe_thread(struct ruby *ruby, uint64_t ec, struct report_thread *thread)
{
    uint64_t least = ruby_word(ruby, ec + RUBY_EC_THREAD) + ruby->layout->thread_name;
    for (uint64_t shift = 0; shift <= NAME_SHIFT_MAX; shift += RUBY_WORD) {
        if (!is_name_field(ruby, least + shift))
            continue;
        thread->script_name = ruby_string(ruby, ruby_word(ruby, least + shift));
        uint64_t root = ruby_word(ruby, least + shift - ROOT_FIBER_BEFORE_NAME);
        if (root && root != ruby_word(ruby, ec + RUBY_EC_FIBER))
            thread->task = "Fiber"; /* they have no names */
        return;
    }
}

/*
 * A pc lies after the instruction that made the call. In a running frame it may as well lie before
 * the next one, after a jump, and compiled code does not keep it up to date at all.
 */
static uint32_t line_of(const struct ruby *ruby, const struct ruby_frame *frame,
                        const struct ruby_runs *runs)
{
    const struct ruby_code *code = frame->code;
    uint32_t line = ruby_code_line(ruby, code, MAX(frame->pc - RUBY_WORD, code->start));
    if (!frame->is_running)
        return line;
    bool is_interpreted = runs->count && runs->all[0].is_interpreted;
    return is_interpreted && line == ruby_code_line(ruby, code, frame->pc) ? line : 0;
}

static bool has_own_place(const struct ruby *ruby, const struct ruby_frame *frame)
{
    static const char internal[] = "<internal:";
    return frame->code && !(ruby->layout->hides_internal_files && frame->code->path &&
                            strncmp(frame->code->path, internal, strlen(internal)) == 0);
}

static void add_frames(const struct ruby *ruby, size_t thread, const struct ruby_stack *stack,
                       const struct ruby_runs *runs)
{
    const struct ruby_frame *end = stack->frames + stack->count;
    const struct ruby_frame *placed = stack->frames; /* whose file and line are shown */
    for (const struct ruby_frame *frame = stack->frames; frame < end; frame++) {
        while (placed < end && (placed < frame || !has_own_place(ruby, placed)))
            placed++;
        struct script_frame shown = {frame->run < runs->count ? runs->all[frame->run].machine
                                                              : SCRIPT_UNPAIRED,
                                     frame->name};
        if (placed < end) {
            shown.is_builtin = placed != frame;
            shown.file = placed->code->path;
            shown.line = line_of(ruby, placed, runs);
        }
        /* The clause stands for the code that it is in. */
        while (ruby->layout->merges_rescue_frames && frame->is_rescue && frame + 1 < end)
            frame++;
        if (shown.machine != RUBY_NOT_STARTED && !script_add_frame(ruby->reading, thread, shown))
            return;
    }
    if (stack->is_cut)
        script_note_partial(ruby->reading, thread, "its Ruby stack is damaged or too deep");
}

static void read_thread(struct reader *reader, size_t thread)
{
    struct ruby *ruby = &reader->ruby;
    uint64_t ec = find_context(reader, thread);
    if (!ec)
        return;
    describe_thread(ruby, ec, ruby->reading->inspection->report->threads[thread]);
    if (ruby->reading->wants_only_names)
        return;
    CLEANUP(ruby_stack_deinit) struct ruby_stack stack = {0};
    CLEANUP(ruby_runs_deinit) struct ruby_runs runs = {0};
    ruby_stack_read(ruby, ec, &stack);
    if (!stack.count) {
        if (stack.is_cut)
            script_note_partial(ruby->reading, thread, "its Ruby stack is damaged");
        return;
    }
    ruby_pair(&reader->pairing, ruby, thread, ec, &stack, &runs);
    add_frames(ruby, thread, &stack, &runs);
}

void ruby_read(struct script_reading *reading)
{
    struct inspection *inspection = reading->inspection;
    struct arena *arena = &inspection->report->arena;
    char version[VERSION_SIZE] = "";
    page_cache_read_string(inspection->process->memory, script_export(reading, "ruby_version"),
                           version, sizeof version);
    version[sizeof version - 1] = '\0';
    version[strspn(version, "0123456789.")] = '\0';
    const struct ruby_layout *layout = ruby_layout_for(version);
    if (!layout) {
        script_note_unknown(reading, arena_format(arena, "Ruby %s", version));
        return;
    }
    CLEANUP(reader_deinit)
    struct reader reader = {{reading, inspection->process->memory, arena, layout}};
    for (size_t thread = 0; thread < inspection->report->thread_count &&
                            !deadline_passed(inspection->snapshot->deadline);
         thread++)
        read_thread(&reader, thread);
}
