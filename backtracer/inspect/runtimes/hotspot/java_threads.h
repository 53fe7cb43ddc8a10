/* The VM's threads, and the monitors that they wait for. */
#pragma once

#include "backtracer/target/hotspot/vm.h"
#include "backtracer/target/threads.h"

struct java_thread {
    uint64_t address; /* of its JavaThread */
    uint64_t stack_start, stack_end;
    int32_t tid; /* 0 if it is none of the snapshot's */
};

struct java_threads {
    struct java_thread *all;
    size_t count, capacity;
};

void java_threads_read(struct java_threads *list, const struct hotspot_vm *vm,
                       const struct threads *threads);
void java_threads_deinit(struct java_threads *list);

const struct java_thread *java_threads_find(const struct java_threads *list, int32_t tid);

/* The thread that holds the monitor which `waiter` is trying to enter, or 0. */
int32_t java_threads_blocker(const struct java_threads *list, const struct hotspot_vm *vm,
                             const struct java_thread *waiter);
