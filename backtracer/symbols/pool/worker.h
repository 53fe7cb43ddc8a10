/*
 * A forked process that looks up one image.
 *
 * Debug information can crash its parser, take minutes or take gigabytes. A process can be killed
 * and limited where a thread cannot. It holds none of its parent's descriptors, so it keeps no
 * crashed program and no reader of the report waiting, and it dies with its parent.
 */
#pragma once

#include <sys/types.h>

#include "backtracer/symbols/pool/image_lookup.h"

/* A zeroed one has no process. */
struct worker {
    pid_t pid;
    struct results results; /* the reading end; poll its fd */
};

/* Returns 0 or an errno. `memory` is its budget in bytes. */
int worker_start(struct worker *worker, const struct image_lookup *lookup, uint64_t memory);

/* Kills and reaps the process, if there is one. */
void worker_stop(struct worker *worker);

/* Applies what has arrived, without waiting. Results that break off count as a crash. */
void worker_receive(struct worker *worker, struct results_recipient *recipient);
