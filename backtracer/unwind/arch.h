/* What the backtracer knows about the CPU. Each one fills this table in its own arch_*.c. */
#pragma once

#include <stddef.h>

#include "backtracer/target/page_cache.h"
#include "backtracer/unwind/registers.h"

struct register_name {
    const char *name;
    int number;
};

struct arch {
    const char *name;
    uint32_t elf_machine;
    int pc, sp, fp;
    uint64_t preserved; /* REGISTER_BITs that a callee gives back unchanged */

    const struct register_name *shown_registers;
    size_t shown_register_count;

    /* Whether the instruction before `address` can be a call. */
    bool (*follows_call)(struct page_cache *memory, uint64_t address);

    /* Whether `address` is the trampoline that a signal handler returns to. */
    bool (*is_signal_return)(struct page_cache *memory, uint64_t address);

    /* From that trampoline's frame to the code that the signal interrupted. */
    bool (*leave_signal_frame)(struct page_cache *memory, struct registers *registers);

    /* From the first instruction of a function to its caller. */
    bool (*leave_entry)(struct page_cache *memory, struct registers *registers);
};

extern const struct arch arch;
