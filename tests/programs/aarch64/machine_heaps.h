/* The part of the heap's test programs that needs arm64 instructions. */
#pragma once

#include <sys/syscall.h>

#define CLEAR_SCRATCH_REGISTERS()                                                                  \
    __asm__ volatile(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18; mov x\\n, 0; .endr"  \
                     :                                                                             \
                     :                                                                             \
                     : "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11",   \
                       "x12", "x13", "x14", "x15", "x16", "x17", "x18")

/* Puts the complement of `hidden` in x19 and nowhere else, sets the flag, and sleeps for ever. */
#define SLEEP_HOLDING(hidden, flag)                                                                \
    __asm__ volatile("ldr x19, %0; mvn x19, x19; mov w8, 1; str w8, %2; mov x8, %1;"               \
                     "1: .irp n, 0,1,2,3; mov x\\n, 0; .endr; svc 0; b 1b"                         \
                     :                                                                             \
                     : "m"(hidden), "i"(SYS_ppoll), "m"(flag)                                      \
                     : "x19", "x0", "x1", "x2", "x3", "x8")

#define WITH_X19(pointer, code)                                                                    \
    do {                                                                                           \
        register const void *held __asm__("x19") = (pointer);                                      \
        __asm__ volatile(code : : "r"(held) : "x9", "memory");                                     \
    } while (0)

/* Both have the pointer in x19 when they fault. */
#define WRITE_TO_NULL_HOLDING(pointer) WITH_X19(pointer, "mov x9, 0; str x9, [x9]")
#define FOLLOW_TWICE(pointer) WITH_X19(pointer, "ldr x9, [x19]; ldr x9, [x9]")
