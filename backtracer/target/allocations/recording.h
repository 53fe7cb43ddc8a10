/*
 * A recording: what the preload of `inquest run --track-allocations` has kept in the process.
 */
#pragma once

#include "backtracer/target/allocations/allocation_stack.h"
#include "backtracer/target/process.h"

enum recording_state {
    RECORDING_UNREADABLE, /* also if it is of a later release */
    RECORDING_IDLE,       /* malloc has yet to be called, or is not the recorder's */
    RECORDING_NO_MEMORY,
    RECORDING_SANITIZED,
    RECORDING_ON,
};

struct recording {
    struct process *process;
    const struct image *recorder;
    enum recording_state state;

    /* The rest is zero unless it is on. */
    const struct image *allocator; /* that does the work. It may be NULL even then */
    bool has_dropped_blocks, has_dropped_frees, has_dropped_stacks;
    uint32_t stack_count; /* numbers are below it, and 0 stands for none */
    struct wire_allocations *header;
};

bool recording_is_in(const struct image *image);

/* NULL in a process that is not tracked, of which it reads nothing. */
const struct image *recording_find_recorder(struct process *process);

void recording_init(struct recording *recording, struct process *process,
                    const struct image *recorder);
void recording_deinit(struct recording *recording);

/* Empty if there is none of that number. */
struct allocation_stack recording_stack(const struct recording *recording, uint32_t number,
                                        struct arena *arena);

typedef void span_taker(void *argument, struct span span);

/* The recorder's own tables. */
void recording_list_own_memory(const struct recording *recording, span_taker *take, void *argument);

/* What the allocator has got from the C library's mmap and sbrk, unless it is that library. */
void recording_list_allocator_memory(const struct recording *recording, span_taker *take,
                                     void *argument);
