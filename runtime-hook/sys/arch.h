/* What the hook needs from the CPU. Each one's code is in its own arch_*.c. */
#pragma once

#include <signal.h>
#include <stdint.h>
#include <ucontext.h>

#include "protocol/crash_context.h"

extern const uint32_t arch_elf_machine;
extern const char arch_name[];
extern const int arch_pc_register; /* its index in a wire_thread */

/* What inquest_capture() loads: a function that works as backtrace(3) does. */
extern const char arch_unwinder_library[], arch_unwinder_function[];

struct system_call {
    long number;
    long arguments[6];
};

/* Returns -errno on failure, and never touches errno. */
long arch_syscall(const struct system_call *call);

/* Those that arch_provoke() can raise with no system call. */
extern const uint64_t arch_provokable_signals;

/* Runs an instruction that faults with this signal. Returns if there is none. */
void arch_provoke(int number);

/* clone(2): the child runs `child(argument)` on the given stack, and must not return. */
long arch_clone(long flags, void *stack_top, void (*child)(void *), void *argument);

void arch_call_on_stack(void *stack_top, void (*function)(void *), void *argument);

/* Where a handler that was installed by a raw system call returns to. */
void arch_signal_return(void);

/* Saves as much of the caller as unwinding needs. It holds while the caller has not returned. */
void arch_capture_context(ucontext_t *context);

uint64_t arch_pc(const ucontext_t *context);
uint64_t arch_sp(const ucontext_t *context);
void arch_read_registers(const ucontext_t *context, uint64_t registers[WIRE_REGISTER_COUNT]);
void arch_read_trap(const ucontext_t *context, struct wire_signal *signal);

/* Makes the system call that raised SIGSYS return `result`. */
void arch_set_syscall_result(ucontext_t *context, long result);

/* The bits of a saved return address that are the address, and not its signature. */
uintptr_t arch_return_address_mask(void);

/* Where the direct call before `return_address` goes, or 0 if there is no such call. */
uintptr_t arch_call_target(uintptr_t return_address);
