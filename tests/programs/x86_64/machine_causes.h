// The part of causes.cc that needs x86-64 instructions.
#pragma once

#define FAULT_HOLDING(a, b, c, d)                                                                  \
    __asm__ volatile("movb $1, 0" : : "D"(a), "S"(b), "d"(c), "c"(d) : "memory")

// clang-format off
#define MACHINE_KINDS \
    {"misaligned", [](Argument) { __asm__ volatile("movaps (%0), %%xmm0" : : "r"(reinterpret_cast<char *>(counters) + 1) : "xmm0"); }}, \
    {"byte_overflow", [](Argument) { __asm__ volatile("idivb %%cl" : : "a"(-128), "c"(0x00ff)); }}, \
    {"byte_by_zero", [](Argument) { __asm__ volatile("idivb %%ch" : : "a"(-128), "c"(0x00ff)); }}, \
    {"halt", [](Argument) { __asm__ volatile("hlt"); }}, \
    {"read_msr", [](Argument) { __asm__ volatile("rdmsr; .byte 0" : : "a"(wild)); }}, \
    {"breakpoint", [](Argument) { __asm__ volatile("int3"); }}
// clang-format on
