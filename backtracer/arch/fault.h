/* What the kernel and the CPU say of a fault, whichever kind of target it was read from. */
#pragma once

#include <stdint.h>

enum access {
    ACCESS_UNKNOWN,
    ACCESS_READ,
    ACCESS_WRITE,
    ACCESS_EXECUTE,
};

/* A siginfo, with the fields of its unions set side by side. */
struct signal_info {
    int32_t number;
    int32_t code;
    uint64_t address;
    int32_t sender_pid;
    uint32_t sender_uid;
    int32_t syscall;
    uint32_t syscall_abi; /* an AUDIT_ARCH_* value */
    uint64_t trap;        /* the CPU's exception number */
    uint64_t trap_detail; /* x86-64: the error code. arm64: the syndrome (ESR) */
};
