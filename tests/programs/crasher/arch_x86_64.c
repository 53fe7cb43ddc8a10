/* Kinds of crash that need x86-64 instructions. */
#include "tests/programs/crasher/crasher.h"

STEP(illegal_instruction)
{
    __asm__ volatile("ud2"); /* @illegal_instruction */
}

/* The trap leaves pc after int3, so the nop keeps it on this line. */
STEP(breakpoint)
{
    __asm__ volatile("int3; nop"); /* @breakpoint */
}

STEP(known_registers)
{
    __asm__ volatile("movq $0x1234abcd, %%r12; movq $-2, %%r15; ud2" ::: "r12", "r15");
}

STEP(garbage_stack_pointer)
{
    __asm__ volatile("movq $0x1230, %rsp; pushq %rax");
}

/* Faults while registers point at the argument. */
STEP(fault_pointing_at)
{
    __asm__ volatile("ud2" ::"D"(argument), "b"(argument));
}
