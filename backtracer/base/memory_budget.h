/*
 * The memory that the backtracer may use, fixed once from `max-memory`. Going over a container's
 * limit can get the crashed program killed, and so change how it dies.
 *
 * Only private memory counts: the kernel can drop the pages of mapped files.
 */
#pragma once

#include <stdint.h>

struct memory_budget {
    uint64_t ceiling; /* for this process and its workers together; UINT64_MAX for none */
};

/* `max_memory` is the option's value. */
struct memory_budget memory_budget_for(int64_t max_memory);

/* What this process is not using now, less `reserved`. UINT64_MAX if there is no ceiling. */
uint64_t memory_budget_left(struct memory_budget budget, uint64_t reserved);

/*
 * For work on a healthy process, whose life matters more than its report. Past the ceiling our
 * allocations fail, and should memory run out after all, the kernel takes us first.
 */
void memory_budget_enforce(struct memory_budget budget);
