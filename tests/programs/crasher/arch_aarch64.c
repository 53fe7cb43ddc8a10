/* Kinds of crash that need arm64 instructions. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/programs/crasher/crasher.h"

STEP(illegal_instruction)
{
    __asm__ volatile("udf #1"); /* @illegal_instruction */
}

STEP(breakpoint)
{
    __asm__ volatile("brk #0"); /* @breakpoint */
}

STEP(known_registers)
{
    __asm__ volatile("mov x19, #0xabcd; mov x28, #-2; udf #1" ::: "x19", "x28");
}

STEP(garbage_stack_pointer)
{
    __asm__ volatile("mov x0, #0x1230; mov sp, x0; str x0, [sp, #-16]!" ::: "x0");
}

/* Faults while registers point at the argument. */
STEP(fault_pointing_at)
{
    __asm__ volatile("mov x0, %0; mov x19, %0; udf #1" ::"r"(argument) : "x0", "x19");
}

STEP(write_to)
{
    *(volatile char *)strtoul(argument, NULL, 0) = 1;
}

STEP(jump_to)
{
    ((void (*)(void))strtoul(argument, NULL, 0))(); /* @jump_to */
}

STEP(call_misaligned)
{
    void (*volatile target)(void) = (void (*)(void))((uintptr_t)give_up + 1);
    target();
}

/* Flips these bits of its own saved return address. */
STEP(return_flipping)
{
    uintptr_t bits = strtoul(argument, NULL, 0);
    volatile uintptr_t *record = __builtin_frame_address(0);
    record[1] ^= bits;
}

STEP(without_frame_pointer)
{
    __asm__ volatile("mov x29, xzr");
    proceed(rest);
}

/* One signature in 128 is zero by chance, but not at every depth. */
OPAQUE static bool signs_return_addresses(int depth)
{
    void *const volatile *record = __builtin_frame_address(0);
    return (depth && signs_return_addresses(depth - 1)) || record[1] != __builtin_return_address(0);
}

STEP(describe_machine)
{
    printf("%d %d\n", getpagesize(), signs_return_addresses(8));
}

static struct kernel_action {
    void (*handler)(int, siginfo_t *, void *);
    unsigned long flags, restorer, mask;
} hook_action;

static uint64_t syndrome;

static void add_syndrome(int number, siginfo_t *info, void *context)
{
    unsigned char *at = ((ucontext_t *)context)->uc_mcontext.__reserved;
    struct esr_context *record;
    while ((record = (void *)at)->head.magic && record->head.magic != ESR_MAGIC)
        at += record->head.size;
    if (!record->head.magic) {
        record[0] = (struct esr_context){{ESR_MAGIC, sizeof *record}};
        record[1].head = (struct _aarch64_ctx){0};
    }
    record->esr = syndrome;
    hook_action.handler(number, info, context);
}

/* Sets the syndrome in the signal frame, unseen by the hook. qemu-user leaves that record out. */
STEP(with_syndrome)
{
    syndrome = strtoul(argument, NULL, 0);
    REQUIRE(syscall(SYS_rt_sigaction, SIGSEGV, NULL, &hook_action, sizeof hook_action.mask) == 0);
    struct kernel_action action = hook_action;
    action.handler = add_syndrome;
    REQUIRE(syscall(SYS_rt_sigaction, SIGSEGV, &action, NULL, sizeof action.mask) == 0);
    proceed(rest);
}
