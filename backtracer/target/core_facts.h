/* What the kernel knows of a live process that matters to a core of it. Zeroed, it is empty. */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/target/target.h"

struct core_facts {
    struct buffer auxiliary_vector;
    struct span strings[2]; /* where the arguments and the environment were put; they may overlap */
    struct span *excluded;  /* mappings that are marked MADV_DONTDUMP or are a device's, sorted */
    size_t excluded_count, excluded_capacity;
};

/* Returns 0 or an errno. */
int core_facts_read(struct core_facts *facts, struct target *target);
void core_facts_deinit(struct core_facts *facts);

/* Whether the kernel would dump it, for a target that has no hook to ask. */
bool core_facts_is_dumpable(struct target *target);

/* Says of each page from `start` on whether it has been used. False if that is not known. */
bool core_facts_pages_in_use(int page_states, uint64_t start, size_t count, bool *is_used);
