/*
 * When a thread fell asleep, which no system call tells. The scheduler shows anybody when a thread
 * last ran, but by a clock of that CPU's own. So we visit the CPU and compare with our own entry.
 *
 * That clock stands still during interrupts and while a hypervisor has the CPU, so the result may
 * be later than the truth.
 */
#pragma once

#include "backtracer/target/proc/tasks.h"

enum {
    SLEEP_CLOCK_CPUS = 64
};

struct sleep_clock {
    bool may_move;
    struct sleep_clock_reading {
        int cpu;
        int64_t scheduler_ns, monotonic_ns;
    } readings[SLEEP_CLOCK_CPUS];
};

void sleep_clock_init(struct sleep_clock *clock);

/* On the monotonic clock, or 0 if it cannot be known. The thread must be asleep. */
int64_t sleep_clock_since(struct sleep_clock *clock, const struct task *task);
