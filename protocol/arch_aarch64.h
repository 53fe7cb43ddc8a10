/*
 * On arm64, a system call's result takes the place of its first argument, which is needed to make
 * an interrupted call again. glibc's cancellable wrappers copy it from a register that they keep.
 */
#pragma once

#include <stdint.h>

#define SVC_0 UINT32_C(0xd4000001)

/* The code around an svc. */
struct call_site {
    uint32_t before[8];
    uint32_t svc;
    uint32_t after[3];
};

/* The number of the register that still has the first argument, or 0 if none is known to. */
unsigned call_site_argument_register(const struct call_site *site);
