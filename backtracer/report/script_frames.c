#include "backtracer/report/script_frames.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/report/report.h"

const char *const script_language_names[] = {NULL, "python", "java", "javascript", "ruby", "php"};

static void move_flags(struct frame *from, struct frame *to)
{
    to->is_fault |= from->is_fault;
    to->follows_gap |= from->follows_gap;
    from->is_fault = from->follows_gap = false;
}

static bool goes_before(const struct frame *script, const struct frame *native)
{
    return !script->site->is_unpaired && script->index <= native->index && !native->is_tail_call;
}

void script_frames_insert(struct stack *stack, struct stack *scripts)
{
    if (!scripts->count)
        return;
    struct frame *merged = alloc_zeroed(stack->count + scripts->count, sizeof *merged);
    size_t count = 0, next = 0;
    for (size_t i = 0; i < stack->count; i++) {
        struct frame native = stack->frames[i];
        size_t first = count;
        /* A gap in a stored report may be in the midst of unpaired frames. */
        while (next < scripts->count &&
               (goes_before(&scripts->frames[next], &native) ||
                (native.is_gap && scripts->frames[next].index < native.index)))
            merged[count++] = scripts->frames[next++];
        if (count > first)
            move_flags(&native, &merged[first]);
        merged[count++] = native;
    }
    while (next < scripts->count)
        merged[count++] = scripts->frames[next++];
    free(stack->frames);
    stack->frames = merged;
    stack->count = stack->capacity = count;
    free(scripts->frames);
    *scripts = (struct stack){0};
}

struct stack script_frames_take(struct stack *stack)
{
    struct stack scripts = {0};
    size_t count = 0;
    for (size_t i = 0; i < stack->count; i++)
        count += stack->frames[i].site->script != SCRIPT_NONE;
    stack_reserve(&scripts, count);

    size_t kept = 0, first = 0;
    for (size_t i = 0; i < stack->count; i++) {
        struct frame frame = stack->frames[i];
        if (frame.site->script) {
            scripts.frames[scripts.count++] = frame;
            continue;
        }
        if (first < scripts.count && !frame.is_gap)
            move_flags(&scripts.frames[first], &frame);
        first = scripts.count;
        stack->frames[kept++] = frame;
    }
    stack->count = kept;
    return scripts;
}

size_t script_frames_find(const struct stack *stack, size_t start)
{
    while (start < stack->count && !stack->frames[start].site->script)
        start++;
    return start;
}

static bool is_same_text(const char *one, const char *other)
{
    return one == other || (one && other && strcmp(one, other) == 0);
}

bool script_sites_match(const struct site *one, const struct site *other)
{
    if (!one->script || !other->script)
        return one->script == other->script;
    const struct source_call *a = one->calls, *b = other->calls;
    return one->script == other->script && one->is_unpaired == other->is_unpaired &&
           one->is_builtin == other->is_builtin && a->line == b->line && a->column == b->column &&
           is_same_text(a->function, b->function) && is_same_text(a->file, b->file);
}

bool frame_is_evaluator(const struct frame *frame)
{
    const struct report_image *image = frame->site->image;
    return image && !frame->site->script && (image->runtime || code_is_script_bridge(image->path));
}
