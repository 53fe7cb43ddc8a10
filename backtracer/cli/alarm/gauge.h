/*
 * What the mark is held against. A percentage goes for every cgroup above us that has a limit. A
 * size goes for our cgroup if the program has that to itself, and otherwise for its own processes.
 */
#pragma once

#include "backtracer/target/proc/memory_group.h"
#include "backtracer/target/proc/process_tree.h"
#include "protocol/options.h"

struct gauge {
    struct option_mark mark;
    struct memory_group group;
    struct process_tree tree;
    bool counts_processes;
    int64_t next_refresh_ns;
};

/* For this process and its descendants. */
void gauge_init(struct gauge *gauge, struct option_mark mark);
void gauge_deinit(struct gauge *gauge);

/* The figures that are nearest to their mark, or furthest past it. With no limit to take a share
 * of, `mark` is zero. */
struct memory_use gauge_read(struct gauge *gauge);

/* How much more every limit allows, or INT64_MAX. */
int64_t gauge_headroom(const struct gauge *gauge);

/* Where the kernel starts to kill or to throttle, or zero. */
int64_t gauge_ceiling(const struct memory_use *use);
