/* The heap's part in a job: for `heap=yes` after a crash, and for `inquest heap`. */
#pragma once

#include "backtracer/inspect/heap/heap.h"
#include "backtracer/job/job.h"
#include "backtracer/report/view.h"

enum {
    /* A thread that was stopped inside malloc leaves the heap looking damaged. */
    HEAP_TRIES_MAX = 3
};

struct heap_listener {
    /* It must not wait, since the process may be stopped. False ends the reading. */
    bool (*hear_progress)(void *argument, const char *words);
    void (*take_text)(void *argument, const struct buffer *text);
    void *argument;
};

struct heap_job {
    struct job *job;
    struct heap heap;
    const struct heap_listener *listener;
    uint64_t holders_of; /* an address in the object to explain, or 0 */
    uint32_t asked;
    bool was_read;
    struct deadline next_progress;
    struct buffer *rendered;
};

/* Adds the answers to a crash report, in the time that is left. */
void heap_job_add_to_crash(struct job *job);

/* The job has captured the threads, and the process must stay stopped for heap_job_read(). */
void heap_job_init(struct heap_job *work, struct job *job, uint64_t holders_of,
                   const struct heap_listener *listener);
void heap_job_deinit(struct heap_job *work);
void heap_job_read(struct heap_job *work);

/* Adds the answers to the report. Returns NULL, or why there are none. */
const char *heap_job_analyse(struct heap_job *work);

/* Has JSON include the whole graph. The listener takes it out of `rendered` piece by piece. */
void heap_job_add_graph(struct heap_job *work, struct view *view, struct buffer *rendered);
