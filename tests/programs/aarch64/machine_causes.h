// The part of causes.cc that needs arm64 instructions.
#pragma once

// The four are still where its function received them.
#define FAULT_HOLDING(a, b, c, d)                                                                  \
    __asm__ volatile("strb wzr, [%4]" : : "r"(a), "r"(b), "r"(c), "r"(d), "r"(0L) : "memory")

// clang-format off
#define MACHINE_KINDS \
    {"breakpoint", [](Argument) { __asm__ volatile("brk #0"); }}
// clang-format on
