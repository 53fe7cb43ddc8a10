/* A target's threads. What is not known of one is zero. */
#pragma once

#include <stddef.h>

#include "backtracer/arch/fault.h"
#include "backtracer/arch/vectors.h"
#include "backtracer/base/arena.h"
#include "backtracer/target/proc/tasks.h"

enum {
    THREAD_NAME_SIZE = 16, /* with its NUL, as in the kernel */
    SELECTOR_SIZE = 384,   /* of the name by which a dump asks for threads */
};

enum thread_state {
    THREAD_STOPPED,
    THREAD_ASLEEP, /* left in a call that a stop would disturb: see sleepers.h */
    THREAD_MISSED, /* it was meant to stop */
};

/* The last signal that went to a handler of the program's own, and where it interrupted. */
struct handled_signal {
    struct signal_info signal;
    uint64_t pc, sp;
};

struct thread {
    int32_t tid;
    enum thread_state state;
    char name[THREAD_NAME_SIZE];
    struct registers registers;
    uint64_t thread_pointer;
    /* The rest of its registers: either a copy, or the address of a ucontext_t. */
    const struct vector_registers *vectors;
    uint64_t signal_context;

    /* Only a hook knows these. */
    struct handled_signal handled;
    uint64_t started_by;   /* the return address of the call that created it */
    uint64_t origin;       /* for hook_data_read_origin() */
    uint64_t signal_stack; /* an address in the hook's alternate stack for it */
    bool also_crashed;     /* while another's crash was being reported */

    /* From /proc or a tracer, before any stop. */
    char letter; /* of its state, as ps shows it */
    bool has_call_number;
    int32_t call_number; /* of the last system call that it was seen in */

    /* Of one that is not stopped. */
    int32_t id_in_proc;
    uint64_t switches;
};

/* Zeroed, it is empty. */
struct threads {
    struct thread *all;
    size_t count, capacity;
    int64_t waited_ns;  /* for those that are not stopped to fall asleep */
    struct arena arena; /* of their `vectors` */
};

/* Zeroed, and valid until the next call. */
struct thread *threads_add(struct threads *threads);
void threads_sort(struct threads *threads);
void threads_deinit(struct threads *threads);

/* They must be sorted. */
struct thread *threads_find(const struct threads *threads, int32_t tid);

/* From values by DWARF number, for all the registers that a report shows. */
void thread_set_registers(struct thread *thread, const uint64_t *values);
