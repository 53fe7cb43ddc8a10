#include "backtracer/inspect/variables/saved_vectors.h"

#include <dwarf.h>

#include "backtracer/inspect/variables/images.h"

enum rule {
    RULE_UNKNOWN,
    RULE_UNCHANGED,
    RULE_SAVED,
};

static enum rule find_rule(const struct query_frame *frame, uint64_t number, uint64_t *address)
{
    struct opened_image *image = frame->image;
    if (image && !image->cfi && image->files.own.elf)
        image->cfi = dwarf_getcfi_elf(image->files.own.elf);
    AUTO_FREE Dwarf_Frame *rules = NULL;
    Dwarf_Op room[3], *operations;
    size_t count;
    if (!image || !image->cfi || dwarf_cfi_addrframe(image->cfi, frame->state.pc, &rules) != 0 ||
        dwarf_frame_register(rules, (int)number, room, &operations, &count) != 0)
        return RULE_UNKNOWN;
    if (!count)
        return operations ? RULE_UNKNOWN : RULE_UNCHANGED;
    if (count != 2 || operations[0].atom != DW_OP_call_frame_cfa ||
        operations[1].atom != DW_OP_plus_uconst)
        return RULE_UNKNOWN;
    *address = frame->state.cfa + operations[1].number;
    return RULE_SAVED;
}

bool saved_vectors_find(struct evaluation evaluation, uint64_t number, uint64_t *value)
{
    const struct query_frame *frame = (struct query_frame *)evaluation.frame;
    const struct query *query = frame->image->all->query;
    for (; frame->state.is_in_call; frame--) {
        uint64_t address;
        enum rule rule = frame > query->frames && query_is_caller(frame, frame - 1)
                             ? find_rule(frame - 1, number, &address)
                             : RULE_UNKNOWN;
        if (rule != RULE_UNCHANGED)
            return rule == RULE_SAVED && page_cache_read_word(evaluation.memory, address, value);
    }
    const uint8_t *bytes = frame->state.vectors ? vectors_find(frame->state.vectors, number) : NULL;
    if (bytes)
        memcpy(value, bytes, sizeof *value);
    return bytes;
}
