#include "backtracer/unwind/code_path.h"

#include "backtracer/arch/arch.h"

enum {
    PROBE_STEP = 4096,
    FRAME_REACH = 1 << 24,
};

static uint64_t moved(uint64_t pointer, uint64_t distance)
{
    return pointer ? pointer + distance : 0;
}

static uint64_t word_at(struct page_cache *memory, uint64_t address)
{
    uint64_t word;
    return address && page_cache_read_word(memory, address, &word) ? word : 0;
}

static uint64_t value_of(const struct code_path *path, int reg)
{
    return reg == EFFECT_NO_REGISTER ? 0 : path->values[reg];
}

static bool is_in_frame(const struct code_path *path, uint64_t address)
{
    return address && (address - path->values[arch.sp] + FRAME_REACH < 2 * (uint64_t)FRAME_REACH ||
                       address - path->values[arch.fp] + FRAME_REACH < 2 * (uint64_t)FRAME_REACH);
}

static struct path_slot *slot_at(struct code_path *path, uint64_t address)
{
    for (struct path_slot *slot = path->slots; slot < path->slots + PATH_SLOTS_MAX; slot++) {
        if (slot->address == address)
            return slot;
    }
    return NULL;
}

/* Room goes only to what can matter: the caller's registers, and addresses in the frame. */
static void store(struct code_path *path, uint64_t address, int reg)
{
    if (!is_in_frame(path, address))
        return;
    if (reg == arch.fp && !path->fp_saved_at)
        path->fp_saved_at = address;
    uint64_t value = value_of(path, reg);
    bool is_preserved = reg != EFFECT_NO_REGISTER && (arch.preserved & REGISTER_BIT(reg));
    struct path_slot *slot = slot_at(path, address);
    if (!slot && (is_preserved || is_in_frame(path, value)))
        slot = slot_at(path, 0);
    if (slot)
        *slot = (struct path_slot){address, value};
}

static void load(struct page_cache *memory, struct code_path *path, uint64_t address, int reg)
{
    if (reg == EFFECT_NO_REGISTER)
        return;
    const struct path_slot *slot = address ? slot_at(path, address) : NULL;
    bool is_real = memory && is_in_frame(path, address);
    path->values[reg] = slot ? slot->value : is_real ? word_at(memory, address) : 0;
    if (reg == arch.fp && address == path->fp_saved_at)
        path->fp_saved_at = 0;
}

static void push(struct code_path *path, int reg)
{
    uint64_t top = moved(path->values[arch.sp], -sizeof top);
    store(path, top, reg);
    path->values[arch.sp] = top;
}

static void pop(struct page_cache *memory, struct code_path *path, int reg)
{
    uint64_t top = path->values[arch.sp];
    path->values[arch.sp] = moved(top, sizeof top);
    load(memory, path, top, reg);
    struct path_slot *slot = slot_at(path, top);
    if (slot)
        slot->address = 0;
}

void code_path_apply(struct page_cache *memory, struct code_path *path, struct effect effect)
{
    uint64_t *values = path->values;
    switch (effect.kind) {
    case EFFECT_CALL:
        path->sp_in_call = values[arch.sp];
        return;
    case EFFECT_MOVE:
        values[effect.reg] = moved(value_of(path, effect.base), effect.operand);
        if (effect.reg == arch.sp && -effect.operand == PROBE_STEP)
            path->probed_at = path->pc;
        break;
    case EFFECT_CONSTANT:
        values[effect.reg] = 0;
        break;
    case EFFECT_SUBTRACT: /* of a size that a function, such as Rust's, has just probed */
        values[effect.reg] =
            path->previous.kind == EFFECT_CONSTANT && path->previous.reg == effect.base
                ? moved(values[effect.reg], -path->previous.operand)
                : 0;
        break;
    case EFFECT_ALIGN:
        values[effect.reg] &= memory ? effect.operand : 0;
        break;
    case EFFECT_PUSH:
        push(path, effect.reg);
        break;
    case EFFECT_POP:
        pop(memory, path, effect.reg);
        break;
    case EFFECT_STORE:
        store(path, moved(values[effect.base], effect.operand), effect.reg);
        break;
    case EFFECT_LOAD:
        load(memory, path, moved(values[effect.base], effect.operand), effect.reg);
        break;
    case EFFECT_ENTER:
        push(path, arch.fp);
        values[arch.fp] = values[arch.sp];
        values[arch.sp] = moved(values[arch.sp], -effect.operand);
        break;
    case EFFECT_LEAVE:
        values[arch.sp] = values[arch.fp];
        pop(memory, path, arch.fp);
        break;
    default:
        break;
    }
    path->previous = effect;
}
