#include "backtracer/inspect/runtimes/python/chain.h"

#include <stdlib.h>

#include "backtracer/base/alloc.h"
#include "backtracer/inspect/runtimes/python/code.h"

enum {
    UNIT_SIZE = 2,
    REFERENCE_TAGS = 3, /* the low bits of a pointer to code, from 3.14 */
    CFRAME_REACH = 4096 /* no evaluator's machine frame is larger */
};

struct walk {
    struct python *python;
    struct python_chain *chain;
    struct span popped;   /* the free part of the thread's stack of frames */
    uint64_t mark, steps; /* for Brent's way of finding a circle */
};

void python_chain_deinit(struct python_chain *chain)
{
    free(chain->frames);
}

static bool may_visit(struct walk *walk, uint64_t frame)
{
    if (!frame || frame == walk->mark || walk->chain->count > SCRIPT_FRAMES_MAX)
        return false;
    walk->steps++;
    if (!(walk->steps & (walk->steps - 1)))
        walk->mark = frame;
    return python_spend(walk->python, 1);
}

/* A circle is found only after some turns of it, which are no frames. */
static void drop_repeats(struct python_chain *chain)
{
    CLEANUP(address_table_deinit) struct address_table seen = {0};
    for (size_t i = 0; i < chain->count; i++) {
        if (address_table_get(&seen, chain->frames[i].address))
            chain->count = i;
        else
            address_table_put(&seen, chain->frames[i].address, chain);
    }
}

static void push(struct walk *walk, uint64_t frame, const struct python_code *code, uint32_t line)
{
    struct python_chain *chain = walk->chain;
    chain->frames =
        alloc_grow(chain->frames, &chain->capacity, chain->count + 1, sizeof *chain->frames);
    chain->frames[chain->count++] = (struct python_frame){
        {SCRIPT_UNPAIRED, code->function, code->file, line}, frame, 0, code->is_coroutine};
}

/* To 3.10. */
static bool read_frame_objects(struct walk *walk, uint64_t frame)
{
    struct python *python = walk->python;
    const struct python_layout *layout = &python->layout;
    for (; may_visit(walk, frame); frame = python_word(python, frame, layout->frame_previous)) {
        const struct python_code *code =
            python_code_at(python, python_word(python, frame, layout->frame_code));
        if (!code)
            break;
        int32_t at = (int32_t)python_field(python, frame, layout->frame_instruction, sizeof at);
        uint64_t unit = layout->minor < 10 ? at / UNIT_SIZE : at;
        push(walk, frame, code, at < 0 ? code->first_line : python_code_line(python, code, unit));
    }
    return !frame;
}

static uint64_t bytecode_of(const struct python *python, uint64_t frame, uint64_t code)
{
    const struct python_layout *layout = &python->layout;
    if (!layout->code_copies)
        return code + layout->code_instructions;
    int64_t copy = (int64_t)python_field(python, frame, layout->frame_copy, sizeof(uint32_t));
    return python_word(python, python_word(python, code, layout->code_copies),
                       layout->copies_entries + copy * (int64_t)sizeof(uint64_t));
}

/* False if it is no frame. Like Python, this leaves out one that has not started. */
static bool read_frame(struct walk *walk, uint64_t frame)
{
    struct python *python = walk->python;
    const struct python_layout *layout = &python->layout;
    if (frame - walk->popped.address < walk->popped.size)
        return !walk->chain->count; /* it has returned, and is about to be unlinked */

    uint64_t address = python_word(python, frame, layout->frame_code) & ~(uint64_t)REFERENCE_TAGS;
    const struct python_code *code = python_code_at(python, address);
    if (!code)
        return false;
    uint64_t instruction = python_word(python, frame, layout->frame_instruction);
    int64_t unit = (int64_t)(instruction - bytecode_of(python, frame, address)) / UNIT_SIZE;
    if (unit < -1 || unit > (int64_t)python_word(python, address, layout->object_size))
        return false;

    int64_t owner = (int64_t)python_field(python, frame, layout->frame_owner, 1);
    int32_t start = (int32_t)python_field(python, address, layout->code_first_traceable, 4);
    if (unit >= start || owner == layout->owned_by_generator)
        push(walk, frame, code, python_code_line(python, code, unit));
    return true;
}

/*
 * Returns the link that ends the group, or 0: its outermost frame in 3.11, and later a stand-in
 * that the evaluator keeps on the machine stack.
 */
static uint64_t read_group(struct walk *walk, uint64_t frame)
{
    const struct python *python = walk->python;
    const struct python_layout *layout = &python->layout;
    for (; may_visit(walk, frame); frame = python_word(python, frame, layout->frame_previous)) {
        if (layout->owned_by_evaluator && (int64_t)python_field(python, frame, layout->frame_owner,
                                                                1) == layout->owned_by_evaluator)
            return frame;
        if (!read_frame(walk, frame))
            break;
        if (layout->frame_is_entry && python_field(python, frame, layout->frame_is_entry, 1))
            return frame;
    }
    return 0;
}

static void set_anchor(struct python_chain *chain, size_t first, uint64_t anchor)
{
    for (size_t i = first; i < chain->count; i++)
        chain->frames[i].anchor = anchor;
}

/*
 * 3.11 and 3.12. The evaluator links its cframe in before it fills it, so the innermost may point
 * anywhere. A group counts only if it leads to where the next cframe says that its own begins.
 */
static bool read_cframes(struct walk *walk, uint64_t cframe)
{
    struct python *python = walk->python;
    const struct python_layout *layout = &python->layout;
    struct python_chain *chain = walk->chain;
    bool is_whole = true;
    for (size_t depth = 0; python_spend(python, 1); depth++) {
        uint64_t frame = python_word(python, cframe, layout->cframe_frame);
        uint64_t outer = python_word(python, cframe, layout->cframe_previous);
        if (!frame && (depth || !outer))
            return is_whole;
        size_t first = chain->count;
        uint64_t end = read_group(walk, frame);
        if (end && outer &&
            python_word(python, end, layout->frame_previous) ==
                python_word(python, outer, layout->cframe_frame) &&
            (layout->frame_is_entry || end - cframe + CFRAME_REACH < UINT64_C(2) * CFRAME_REACH)) {
            set_anchor(chain, first, cframe);
        } else {
            chain->count = first;
            walk->mark = 0;
            is_whole = false;
            if (depth)
                break;
        }
        cframe = outer;
    }
    return false;
}

/* From 3.13. */
static bool read_groups(struct walk *walk, uint64_t frame)
{
    while (frame) {
        size_t first = walk->chain->count;
        uint64_t end = read_group(walk, frame);
        if (!end) {
            walk->chain->count = first;
            return false;
        }
        set_anchor(walk->chain, first, end);
        frame = python_word(walk->python, end, walk->python->layout.frame_previous);
    }
    return true;
}

void python_chain_read(struct python *python, uint64_t state, struct python_chain *chain)
{
    const struct python_layout *layout = &python->layout;
    struct walk walk = {python, chain};
    uint64_t first = python_word(python, state, layout->thread_frame);
    if (layout->minor < 11) {
        chain->is_partial = !read_frame_objects(&walk, first);
    } else {
        uint64_t top = python_word(python, state, layout->thread_data_top);
        uint64_t limit = python_word(python, state, layout->thread_data_limit);
        walk.popped = (struct span){top, limit > top ? limit - top : 0};
        chain->is_partial =
            !(layout->minor < 13 ? read_cframes(&walk, first) : read_groups(&walk, first));
    }
    if (chain->is_partial)
        drop_repeats(chain);
}
