/*
 * The threads that were left asleep, or did not stop. /proc gives a sleeper's stack pointer, its pc
 * and the arguments of its call. What is read from its stack is right unless it wakes meanwhile.
 */
#pragma once

#include <stddef.h>

#include "backtracer/arch/registers.h"
#include "protocol/crash_context.h"

struct capture;

struct unstopped_thread {
    struct wire_thread record;  /* what is not known is zero */
    struct registers registers; /* none are known unless it was asleep at the last look */
    bool was_missed;            /* it was meant to stop */
    int32_t id_in_proc;
    uint64_t switches;
};

struct unstopped_threads {
    struct unstopped_thread *all; /* by tid */
    size_t count, capacity;
    int64_t waited_ns;
};

void unstopped_list(struct capture *capture);
struct unstopped_thread *unstopped_find(const struct capture *capture, int32_t tid);

/* Since the last look. True also if it was awake then. */
bool unstopped_has_woken(struct capture *capture, const struct unstopped_thread *thread);

/* Gives it a moment to fall asleep. If it does not, this returns false and changes nothing. */
bool unstopped_look_again(struct capture *capture, struct unstopped_thread *thread);
