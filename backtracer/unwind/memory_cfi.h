/*
 * Unwinds one frame with libunwind, from the call frame information in the target's memory.
 *
 * libunwind-ptrace's own table lookup reads /proc and the files, which fails for the vDSO, deleted
 * files, lld's layout and a process that has dropped root. Ours starts from PT_GNU_EH_FRAME.
 */
#pragma once

#include "backtracer/arch/registers.h"
#include "backtracer/target/process.h"

struct memory_cfi;

struct memory_cfi *memory_cfi_create(struct process *process);
void memory_cfi_destroy(struct memory_cfi *cfi);

/* `instruction` is an address inside the instruction that the frame is at. */
enum step_result memory_cfi_step(struct memory_cfi *cfi, uint64_t instruction,
                                 const struct registers *frame, struct registers *caller);

/* The extent of the function, or the part of it, that holds `instruction`. */
bool memory_cfi_find_function(struct process *process, uint64_t instruction, uint64_t *start,
                              uint64_t *end);

/* Where the function, or the part of it, that holds `instruction` starts. 0 if it is not known. */
uint64_t memory_cfi_function_start(struct memory_cfi *cfi, uint64_t instruction);
