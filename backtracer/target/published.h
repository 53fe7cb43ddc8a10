/* What a hook keeps in its memory for those who read the process without its help. */
#pragma once

#include "backtracer/target/process.h"
#include "protocol/published.h"

/* The image of a hook that has loaded, or NULL. */
const struct image *published_find(struct process *process, struct wire_published *published);

/* Completes a record that has its thread pointer. */
void published_add_facts(const struct wire_published *published, struct target *target,
                         struct wire_thread *record);
