/* Measures .eh_frame records in the target's memory, which have no header to tell their extent. */
#pragma once

#include "backtracer/base/page_cache.h"
#include "backtracer/target/memory/memory_map.h"

/* A run of records with the CIEs that they use, and the code that they span. */
struct eh_records {
    struct span bytes, code;
};

/*
 * The run starts at `first`, and ends at a length of zero or once `*records_left` is used up. False
 * unless it is well-formed and has an FDE.
 */
bool eh_records_measure(struct page_cache *memory, uint64_t first, size_t *records_left,
                        struct eh_records *records);
