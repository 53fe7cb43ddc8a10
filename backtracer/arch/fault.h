/* What the kernel and the CPU say of a fault, whichever kind of target it was read from. */
#pragma once

#include <signal.h>

#include "backtracer/arch/registers.h"
#include "backtracer/base/page_cache.h"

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
    enum access access;   /* from fault_decode_access(), where the CPU's own account is lost */
};

/* Why the CPU refused an instruction, where the kernel does not say. */
enum protection_fault {
    PROTECTION_UNEXPLAINED,
    PROTECTION_WILD_ACCESS,
    PROTECTION_WILD_JUMP,
    PROTECTION_WILD_RETURN,
    PROTECTION_MISALIGNED,
    PROTECTION_PRIVILEGED,
};

enum access fault_access(const struct signal_info *signal);
bool fault_is_canonical(uint64_t address);

/* These look at the instruction that faulted. */
enum protection_fault fault_explain_protection(struct page_cache *memory,
                                               const struct registers *registers,
                                               uint64_t *address);
bool fault_division_overflowed(struct page_cache *memory, const struct registers *registers);
bool fault_is_planted_trap(struct page_cache *memory, uint64_t pc);
enum access fault_decode_access(struct page_cache *memory, const struct signal_info *signal,
                                const struct registers *registers);

struct signal_info fault_of_siginfo(const siginfo_t *info);

/* Of a siginfo_t at `address`. The CPU's own account is left zero. */
struct signal_info fault_read_siginfo(struct page_cache *memory, uint64_t address);

/* Moves the pc back onto a trap instruction that the CPU has already stepped over. */
void fault_rewind_trap(struct page_cache *memory, const struct signal_info *signal,
                       struct registers *registers);

/* Whether the registers in a signal frame show by themselves that the instruction faulted. */
bool fault_is_evident(const struct registers *registers);
