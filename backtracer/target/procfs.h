/*
 * What /proc tells of a target that is alive, asked for in terms that hold for any target. The
 * files are opened as the process sees them. Without them, all of it is unknown.
 */
#pragma once

#include <dirent.h>

#include "backtracer/base/buffer.h"
#include "backtracer/target/proc/tasks.h"
#include "backtracer/target/target.h"

/* For `target_ops`. */
int procfs_read_map(struct target *target, struct memory_map *map);

struct mapping_usage {
    struct span span;
    uint64_t resident, swapped; /* bytes */
    bool is_kept_from_cores;
};

/* Every mapping, in order. Returns 0 or an errno. */
int procfs_visit_usage(struct target *target,
                       void (*visit)(void *argument, const struct mapping_usage *usage),
                       void *argument);

/* Each returns a descriptor or -errno. */
int procfs_open_page_states(struct target *target);
int procfs_open_memory(struct target *target);

/* In bytes. */
struct page_counts {
    uint64_t present; /* with the page of zeros that a mere read brings in, which takes no memory */
    uint64_t own;     /* without it, but also without what is still shared after a fork */
};

/* Adds those of a range of whole pages. False if it cannot be read. */
bool procfs_count_pages(int page_states, uint64_t start, uint64_t end, struct page_counts *counts);

/* Of a file that the process has open, or -1. */
int64_t procfs_size_of_open_file(struct target *target, uint64_t inode);

/* Of any process that it can see, or NULL. */
const char *procfs_name_of_process(struct target *target, int32_t pid, struct arena *arena);

/* Of the thread that we reach it through. */
struct task procfs_status(struct target *target);

/* For target/ alone. "../TID/comm" is another thread's. The second returns 0 or an errno. */
int procfs_open(struct target *target, const char *name);
int procfs_read(struct target *target, const char *name, struct buffer *text, size_t limit);

/* The number after `label` in a file's text, or 0. */
uint64_t procfs_field(const char *text, const char *label);

void procfs_end_listing(DIR **listing);
