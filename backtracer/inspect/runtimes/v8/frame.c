#include "backtracer/inspect/runtimes/v8/frame.h"

#include "backtracer/inspect/runtimes/v8/optimised.h"
#include "backtracer/inspect/runtimes/v8/positions.h"

/* Below the frame pointer. */
enum {
    SLOT_CONTEXT = 8, /* or, as an even number, the type of a stub's frame */
    SLOT_FUNCTION = 16,
    SLOT_BYTECODE = 32,
    SLOT_BYTECODE_OFFSET = 40,
};

/* All that a place depends on. */
struct key {
    uint64_t pc, shared, bytecode_offset, callees;
};

struct known_place {
    struct key key;
    struct v8_place place;
};

static const struct v8_place nothing, damaged = {.is_damaged = true};

/* 0 until the prologue has pushed it. */
static uint64_t slot(const struct v8_heap *heap, const struct v8_frame *frame, uint64_t depth)
{
    return frame->fp - frame->sp >= depth ? v8_number_at(heap, frame->fp - depth, V8_WORD) : 0;
}

/* False if the code is another function's. */
static bool find_calls(struct v8_heap *heap, const struct key *key, struct v8_calls *calls,
                       bool *may_lack_inlined)
{
    const struct v8_layout *layout = heap->layout;
    calls->all[0] = (struct v8_call){key->shared, V8_NO_POSITION};
    calls->count = 1;
    if (key->callees == V8_CALLEES_NONE)
        return true;
    const struct v8_code *code = v8_code_at(heap, key->pc - 1);
    uint64_t bytecode = v8_function_bytecode(heap, key->shared);
    switch (code->tier) {
    case V8_TIER_NONE:
        /* The interpreter counts from the tagged pointer to the array. */
        if (key->bytecode_offset && key->callees != V8_CALLEES_STUBS)
            calls->all[0].position = v8_position_in_bytecode(
                heap, bytecode,
                (int64_t)v8_integer(key->bytecode_offset) + V8_TAG - layout->bytecode_start);
        return true;
    case V8_TIER_SPARKPLUG:
        if (v8_field(heap, code->object, layout->release->code_data) == bytecode)
            calls->all[0].position = v8_position_in_baseline(
                heap, bytecode, v8_field(heap, code->object, layout->release->code_positions),
                key->pc - code->start);
        return true;
    case V8_TIER_MAGLEV:
    case V8_TIER_TURBOFAN:
        if (v8_optimised_function(heap, code) != key->shared)
            return false;
        if (v8_optimised_calls(heap, code, key->pc, key->callees == V8_CALLEES_SCRIPT, calls))
            return true;
        calls->all[0] = (struct v8_call){key->shared, V8_NO_POSITION};
        calls->count = 1;
        *may_lack_inlined = v8_optimised_has_inlined(heap, code);
        return true;
    default:
        *may_lack_inlined = true;
        return true;
    }
}

static struct v8_place read_place(struct v8_heap *heap, const struct key *key)
{
    struct v8_calls calls;
    bool may_lack_inlined = false;
    if (!find_calls(heap, key, &calls, &may_lack_inlined))
        return damaged;
    struct script_frame *frames = arena_alloc(&heap->scratch, calls.count * sizeof *frames);
    for (size_t i = 0; i < calls.count; i++) {
        if (!v8_function_describe(heap, calls.all[i].shared, calls.all[i].position, &frames[i]))
            return damaged;
        frames[i].inlined = i + 1 < calls.count;
    }
    return (struct v8_place){frames, calls.count, may_lack_inlined};
}

const struct v8_place *v8_frame_read(struct v8_heap *heap, const struct v8_frame *frame)
{
    const struct v8_layout *layout = heap->layout;
    uint64_t context = slot(heap, frame, SLOT_CONTEXT), function = slot(heap, frame, SLOT_FUNCTION);
    /* The frame of a regular expression may have its subject there. */
    if (!(context & V8_TAG) || v8_is_string(heap, context))
        return &nothing;
    int32_t type = v8_type(heap, context);
    if (type < layout->type.first_context || type > layout->type.last_context ||
        v8_type(heap, function) < layout->type.function)
        return &damaged;

    struct key key = {frame->pc, v8_field(heap, function, layout->function_shared), 0,
                      frame->callees};
    uint64_t bytecode = slot(heap, frame, SLOT_BYTECODE);
    uint64_t offset = slot(heap, frame, SLOT_BYTECODE_OFFSET);
    if (bytecode && bytecode == v8_function_bytecode(heap, key.shared) && v8_is_integer(offset))
        key.bytecode_offset = offset;

    uint64_t hash = key.pc ^ key.shared << 16 ^ key.bytecode_offset >> 8 ^ key.callees << 62;
    struct known_place *known = address_table_get(&heap->places, hash);
    if (!known || memcmp(&known->key, &key, sizeof key) != 0) {
        known = arena_alloc(&heap->scratch, sizeof *known);
        *known = (struct known_place){key, read_place(heap, &key)};
        address_table_put(&heap->places, hash, known);
    }
    return &known->place;
}
