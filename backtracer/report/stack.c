#include "backtracer/report/stack.h"

#include "backtracer/base/alloc.h"
#include "backtracer/report/report.h"

struct frame *stack_push(struct stack *stack, struct site *site, enum frame_trust trust)
{
    struct frame frame = {site, (uint32_t)stack_machine_count(stack), .trust = trust};
    stack->frames = alloc_grow(stack->frames, &stack->capacity, stack->count + 1, sizeof frame);
    stack->frames[stack->count] = frame;
    return &stack->frames[stack->count++];
}

void stack_reserve(struct stack *stack, size_t count)
{
    if (count > stack->capacity) {
        stack->frames = alloc_check(reallocarray(stack->frames, count, sizeof *stack->frames));
        stack->capacity = count;
    }
}

static uint16_t calls_without_frame(const struct stack *stack, size_t i)
{
    const struct frame *frame = &stack->frames[i];
    bool is_expanded = frame->inlined || (i && frame[-1].inlined && !frame[-1].site->script);
    return is_expanded ? 0 : (uint16_t)MIN(less_or_zero(frame->site->call_count, 1), UINT16_MAX);
}

bool stack_expand(struct stack *stack, size_t *room)
{
    size_t end = 0, added = 0;
    while (end < stack->count && added + calls_without_frame(stack, end) <= *room)
        added += calls_without_frame(stack, end++);
    bool is_whole = end == stack->count;
    size_t count = stack->count + added;
    stack_reserve(stack, count);
    /* In place, and so from the outermost on. */
    for (size_t from = stack->count, to = count; to > from;) {
        struct frame frame = stack->frames[--from];
        uint16_t inlined = from < end ? calls_without_frame(stack, from) : 0;
        for (; inlined--; frame.depth++, frame.inlined = true) {
            stack->frames[--to] = frame;
            stack->frames[to].is_fault = stack->frames[to].follows_gap = false;
        }
        stack->frames[--to] = frame;
    }
    stack->count = count;
    *room -= added;
    return is_whole;
}

size_t stack_sound_count(const struct stack *stack)
{
    size_t count = stack->count;
    for (; count; count--) {
        const struct frame *last = &stack->frames[count - 1];
        if (!last->is_gap && (last->index < stack->confirmed_count || last->trust != TRUST_SCAN))
            break;
    }
    return count;
}

const struct frame *stack_origin(const struct stack *origin)
{
    for (size_t i = 0; i < origin->count; i++) {
        /* Generated code has no image, and its address tells nobody anything. */
        const struct frame *frame = &origin->frames[i];
        if (frame->site->image && frame_owner(frame) == OWNER_PROGRAM)
            return frame;
    }
    return origin->count ? origin->frames : NULL;
}

static enum code_owner judge_owner(const struct frame *frame)
{
    const struct source_call *call = frame_call(frame);
    if (frame->site->script)
        return code_owner_of_script(frame->site->script == SCRIPT_JAVA, call->function, call->file);
    const struct report_image *image = frame->site->image;
    return code_owner_of(image ? image->path : NULL, call->language, call->function, call->file);
}

enum code_owner frame_owner(const struct frame *frame)
{
    struct site *site = frame->site;
    if (site->is_builtin)
        return OWNER_MANAGED;
    if (frame->depth >= COUNT_OF(site->judged.owners))
        return judge_owner(frame);
    if (site->judged.image != site->image || site->judged.calls != site->calls)
        site->judged = (__typeof__(site->judged)){site->image, site->calls};
    uint8_t *known = &site->judged.owners[frame->depth];
    if (!*known)
        *known = judge_owner(frame) + 1;
    return *known - 1;
}
