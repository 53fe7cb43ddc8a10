/*
 * A walk of the calling thread's stack, by unwind tables alone. It ends where they do, and reads
 * no page that it does not know to be there.
 *
 * What a walk finds depends only on the words that it reads. It lists them as slots, so that the
 * same stack can be recognised later by loads that do not wait for each other.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "protocol/allocations.h"

enum {
    WALK_SLOTS_MAX = 2 * WIRE_STACK_FRAMES + 8
};

/* Offsets, and the values of saved frame pointers, count from the entry point's frame. */
struct slot {
    uint32_t offset;
    int32_t frame_mask; /* -1 if the value counts from the frame, else 0 */
    uintptr_t value;
};

struct walk {
    uint64_t frames[WIRE_STACK_FRAMES];
    uint32_t frame_count;
    uint32_t interrupted;
    uint32_t imageless; /* frames in no image, whose address a library may have later */
    bool is_cut;

    bool is_repeatable; /* the slots are all that it depended on */
    bool ends_astray;   /* the last slot may lie beyond the top of the stack */
    uint32_t slot_count;
    struct slot slots[WALK_SLOTS_MAX];
};

/* The bits of a saved address that are not its signature. */
extern uintptr_t walk_address_mask;

void walk_init(void);

/* `frame` is the frame address of an entry point that is running. False if there is no room. */
bool walk_from(uintptr_t frame, struct walk *walk);

/* Whether a word can be read, on the stack that has `start` in use. */
bool walk_may_read(uintptr_t start, uintptr_t address);
