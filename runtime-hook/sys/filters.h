/*
 * Copies of the seccomp filters that the program has installed, and what they make of a call.
 *
 * A filter may be for one thread, but any of them counts for all: that can cost a report, and never
 * the process. The list only grows and takes no lock, so a signal handler may walk it.
 */
#pragma once

#include <stdint.h>

#include "runtime-hook/sys/arch.h"

/* Classic BPF, as the kernel takes it. musl comes without its headers. */
struct filter_instruction {
    uint16_t code;
    uint8_t jump_if_true;
    uint8_t jump_if_false;
    uint32_t constant;
};

struct filter_program {
    uint16_t length;
    const struct filter_instruction *instructions;
};

struct filter {
    struct filter *earlier;
    _Atomic uint16_t length; /* 0 once the kernel has turned it down */
    struct filter_instruction instructions[];
};

enum verdict {
    VERDICT_ALLOWS,
    VERDICT_FAILS,
    VERDICT_KILLS /* or traps, or asks a supervisor, who may kill */
};

/* Set once there is any, so that other processes pay one load for each system call. */
extern _Atomic(struct filter *) filters_latest;

/* NULL if there is no memory. The copy counts only once it has been added. */
struct filter *filter_copy(const struct filter_program *program);
void filters_add(struct filter *filter);

/* The harshest, over `filter` and those before it. It may be NULL. */
enum verdict filters_judge(const struct filter *filter, const struct system_call *call);
