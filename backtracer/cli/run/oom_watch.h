/*
 * Tells the OOM killer's SIGKILL from any other, by the cgroup's count of its kills.
 *
 * A victim that we hold keeps the cgroup full, and any page that we then asked for would come only
 * when the kernel had taken the victim's, stacks and all. So under a limit we keep some in reserve.
 */
#pragma once

#include <sys/types.h>

#include "backtracer/base/deadline.h"
#include "backtracer/target/proc/memory_group.h"

struct oom_watch {
    struct memory_group group;
    int64_t explained; /* kills that have had their report, or were none of ours; -1 if unknown */
    int64_t last_count;
    struct deadline next_look;
    void *reserve;
    int64_t given_back; /* of the reserve, since the last look */
};

void oom_watch_init(struct oom_watch *watch);

/* Does nothing before `next_look`. Call it only while no killed process is held. */
void oom_watch_look(struct oom_watch *watch);

void oom_watch_spend_reserve(struct oom_watch *watch);

/* Whether the count has a recent kill that no process has been taken for. It then has. */
bool oom_watch_take_kill(struct oom_watch *watch);

/* How full the memory was at that kill. The victim must still be held. */
struct memory_use oom_watch_figures(const struct oom_watch *watch, pid_t victim);
