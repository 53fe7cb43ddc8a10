/* The members of `arch` that each CPU's folder keeps in its faults.c and getter.c. See arch.h. */
#pragma once

#include "backtracer/arch/arch.h"

enum access faults_access_of(const struct signal_info *signal);
bool faults_is_canonical(uint64_t address);
enum protection_fault faults_explain_protection(struct page_cache *memory,
                                                const struct registers *registers,
                                                uint64_t *address);
bool faults_division_overflowed(struct page_cache *memory, const struct registers *registers);
bool faults_is_planted_trap(struct page_cache *memory, uint64_t pc);

bool getter_evaluate(struct page_cache *memory, uint64_t function, uint64_t object,
                     uint64_t *result);
