/* The part of the heap's test programs that needs x86-64 instructions. */
#pragma once

#include <sys/syscall.h>

#define CLEAR_SCRATCH_REGISTERS()                                                                  \
    __asm__ volatile(".irp name, ax, cx, dx, si, di, 8, 9, 10, 11; mov $0, %%r\\name; .endr"       \
                     :                                                                             \
                     :                                                                             \
                     : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11")

/* Puts the complement of `hidden` in rbx and nowhere else, sets the flag, and sleeps for ever. */
#define SLEEP_HOLDING(hidden, flag)                                                                \
    __asm__ volatile("mov %0, %%rbx; not %%rbx; movl $1, %2; 1: mov %1, %%eax; syscall; jmp 1b"    \
                     :                                                                             \
                     : "m"(hidden), "i"(SYS_pause), "m"(flag)                                      \
                     : "rbx", "rax", "rcx", "r11")

/* Both have the pointer in rbx when they fault. */
#define WRITE_TO_NULL_HOLDING(pointer) __asm__ volatile("movq $1, 0" : : "b"(pointer))
#define FOLLOW_TWICE(pointer)                                                                      \
    __asm__ volatile("mov (%0), %%rax; mov (%%rax), %%rax" : : "b"(pointer) : "rax", "memory")
