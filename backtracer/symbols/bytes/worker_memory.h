/*
 * The memory that this process, a worker, may still use. Going over a container's limit can get
 * the crashed program killed, so a worker gives up first.
 *
 * What is inflated is counted before it is written. The heap, which libraries also use, is held
 * to the rest by RLIMIT_DATA. Pages of mapped files are free: the kernel can drop them.
 * Running out abandons the guarded step, as a failed allocation does.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Until this is called, and with UINT64_MAX, there is no limit. */
void worker_memory_limit(uint64_t bytes);

/* Zeroed address space that costs nothing until it is written. It is never released. */
void *worker_memory_reserve(size_t size);

/* Call before writing to `size` more bytes of reserved space. */
void worker_memory_spend(uint64_t size);

/* The same for memory that only saves time. False unless it is a small part of what is left. */
bool worker_memory_spend_if_ample(uint64_t size);

/* For what was spent, and then not written to. */
void worker_memory_refund(uint64_t size);
