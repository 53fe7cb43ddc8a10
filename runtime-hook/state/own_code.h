/* Tells this library's code from everyone else's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The linker marks the start of this library and the end of its code. */
__attribute__((visibility("hidden"))) extern const char __ehdr_start[], _etext[];

__attribute__((always_inline)) static inline bool is_own_code(const void *address)
{
    uintptr_t offset = (uintptr_t)address - (uintptr_t)__ehdr_start;
    return offset < (uintptr_t)_etext - (uintptr_t)__ehdr_start;
}
