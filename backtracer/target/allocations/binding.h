/* Which allocator the dynamic linker has bound a process's calls to. */
#pragma once

#include "backtracer/target/allocations/recording.h"

/*
 * The image whose malloc the C library and the program call. One that was opened later, or in
 * another namespace, may export a malloc to no effect. NULL in a static program.
 */
const struct image *binding_find_malloc(struct process *process);

/* An image that calls the allocator behind the recorder's back, as RTLD_DEEPBIND makes it. */
const struct image *binding_find_bypass(const struct recording *recording);
