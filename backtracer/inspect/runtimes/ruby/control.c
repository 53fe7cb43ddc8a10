#include "backtracer/inspect/runtimes/ruby/control.h"

#include <stdlib.h>

#include "backtracer/base/alloc.h"

enum {
    STACK_WORDS_MAX = 1 << 28
};

void ruby_stack_deinit(struct ruby_stack *stack)
{
    free(stack->frames);
}

static uint64_t stack_end(const struct ruby *ruby, uint64_t ec)
{
    return ruby_word(ruby, ec + RUBY_EC_STACK) +
           ruby_word(ruby, ec + RUBY_EC_STACK_WORDS) * RUBY_WORD;
}

bool ruby_is_context(const struct ruby *ruby, uint64_t ec)
{
    uint64_t start = ruby_flags(ruby, ec);
    if (!start || ruby_word(ruby, ec + RUBY_EC_STACK_WORDS) > STACK_WORDS_MAX)
        return false;
    uint64_t frame = ruby_word(ruby, ec + RUBY_EC_FRAME);
    uint64_t end = stack_end(ruby, ec);
    return start < frame && frame <= end && (end - frame) % ruby->layout->frame_size == 0 &&
           ruby_word(ruby, ruby_word(ruby, ec + RUBY_EC_THREAD) + ruby->layout->thread_ec) == ec;
}

enum finding {
    FRAME_FOUND,
    FRAME_NAMELESS, /* Ruby's own backtraces leave it out */
    FRAME_DAMAGED,
};

static enum finding read_c_method(struct ruby *ruby, uint64_t ep, struct ruby_frame *frame)
{
    uint64_t method = ruby_word(ruby, ep - RUBY_EP_METHOD_BELOW);
    if ((ruby_flags(ruby, method) & RUBY_IMEMO_MASK) != RUBY_IMEMO_METHOD)
        return FRAME_DAMAGED;
    uint64_t definition = ruby_word(ruby, method + RUBY_METHOD_DEFINITION);
    frame->name = ruby_id_name(ruby, ruby_word(ruby, definition + RUBY_DEFINITION_ID));
    return FRAME_FOUND;
}

static enum finding read_code(struct ruby *ruby, uint64_t at, struct ruby_frame *frame)
{
    /* An extension's Init function runs under such a frame, which is flagged but starts no run. */
    frame->pc = ruby_word(ruby, at + RUBY_FRAME_PC);
    if (!frame->pc)
        return FRAME_NAMELESS;
    frame->code = ruby_code_at(ruby, ruby_word(ruby, at + RUBY_FRAME_ISEQ));
    if (!frame->code)
        return FRAME_DAMAGED;
    frame->name = frame->code->label;
    /* Compiled code leaves an earlier frame's pc there until it makes a call. */
    bool is_within = (frame->pc - frame->code->start) / RUBY_WORD <= frame->code->word_count;
    return is_within || (frame->is_running && !frame->ends_run) ? FRAME_FOUND : FRAME_DAMAGED;
}

static enum finding read_frame(struct ruby *ruby, uint64_t at, struct ruby_frame *frame)
{
    uint64_t ep = ruby_word(ruby, at + RUBY_FRAME_EP);
    uint64_t flags = ruby_flags(ruby, ep);
    switch (flags & RUBY_MAGIC_MASK) {
    case RUBY_MAGIC_C_METHOD:
        return read_c_method(ruby, ep, frame);
    case RUBY_MAGIC_METHOD:
    case RUBY_MAGIC_BLOCK:
    case RUBY_MAGIC_CLASS:
    case RUBY_MAGIC_TOP:
    case RUBY_MAGIC_EVAL:
    case RUBY_MAGIC_RESCUE:
        frame->ends_run = flags & RUBY_FLAG_FINISH;
        frame->is_rescue = (flags & RUBY_MAGIC_MASK) == RUBY_MAGIC_RESCUE;
        return read_code(ruby, at, frame);
    case RUBY_MAGIC_C_BLOCK:
    case RUBY_MAGIC_DUMMY:
        return FRAME_NAMELESS;
    default:
        return FRAME_DAMAGED;
    }
}

void ruby_stack_read(struct ruby *ruby, uint64_t ec, struct ruby_stack *stack)
{
    uint64_t size = ruby->layout->frame_size;
    uint64_t top = ruby_word(ruby, ec + RUBY_EC_FRAME);
    uint64_t count = (stack_end(ruby, ec) - top) / size;
    /* The outermost is a dummy. */
    for (uint64_t i = 0; i + 1 < count; i++) {
        struct ruby_frame frame = {.run = stack->run_count, .is_running = i == 0};
        enum finding finding = read_frame(ruby, top + i * size, &frame);
        /* The innermost may be half pushed, or what is left of one that has returned. */
        if (i == SCRIPT_FRAMES_MAX || (finding == FRAME_DAMAGED && i > 0)) {
            stack->is_cut = true;
            return;
        }
        if (finding != FRAME_FOUND)
            continue;
        stack->frames = alloc_grow(stack->frames, &stack->capacity, stack->count + 1, sizeof frame);
        stack->frames[stack->count++] = frame;
        stack->run_count += frame.ends_run;
    }
}
