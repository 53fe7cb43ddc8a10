/* What a hook keeps in the process's memory, for those who read it without the hook's help. */
#pragma once

#include "backtracer/base/notes.h"
#include "backtracer/target/process.h"
#include "protocol/options.h"

/* Zero unless a hook has loaded. */
struct hook_data hook_data_find(struct process *process);

/* Completes a thread that has its thread pointer. */
void hook_data_add_facts(const struct hook_data *hook, struct target *target,
                         struct thread *thread);

/* The creating thread's stack at its call to pthread_create. */
struct saved_stack {
    uint64_t sp, fp;  /* as they were */
    struct span copy; /* of what lay from sp on */
};

bool hook_data_read_origin(struct page_cache *memory, const struct thread *thread,
                           struct saved_stack *saved);

/* The watchdog's account of a stall. Returns its name, or NULL. */
const char *hook_data_read_stall(struct target *target, int64_t *ms, struct arena *arena);

/* Parses those that it was loaded with. Bad ones become notes. The strings go in `arena`. */
void hook_data_read_options(struct options *options, struct target *target, struct arena *arena,
                            struct notes *notes);
