/* What a walk of the stack needs from the CPU. */
#pragma once

#include <stdint.h>

struct registers {
    uintptr_t pc, sp, fp;
    uintptr_t link; /* the link register, where a signal has saved one. Else 0 */
};

struct arch_frames {
    uint8_t sp_column, fp_column; /* DWARF's numbers */
    uint8_t signal_return_size;
    uint8_t signal_return[9]; /* the code that a signal handler returns to */
    /* From sp in that code to the saved registers. saved_link is 0 if the CPU has none. */
    uint16_t saved_pc, saved_sp, saved_fp, saved_link;
};

extern const struct arch_frames arch_frames;

/* The caller's pc, sp and fp, as they will be when this returns. */
void arch_own_registers(struct registers *registers);
