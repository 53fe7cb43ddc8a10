/*
 * One task for each image that has sites, and the workers that run them: as many at once as there
 * are CPUs, within the memory budget and the deadline.
 */
#pragma once

#include "backtracer/symbols/calls/stack_links.h"
#include "backtracer/symbols/pool/worker.h"

struct task_pool {
    struct report *report;
    struct symbol_settings settings;
    struct deadline hurry;
    struct task *tasks;         /* by image index */
    struct image_calls *images; /* likewise */
    size_t task_count;
    struct task **queue; /* the tasks that have sites, the most urgent first */
    size_t queue_length;
    size_t running;
    /* The last to finish, whose memory the kernel may still be freeing. The latest is first. */
    struct worker leaving[2];
    size_t slots;          /* how many may run at once; a hurried task may take one more */
    uint64_t memory_share; /* of each */
    struct arena arena;
};

/* Starts on every site of the report, the images of its first thread first. */
void task_pool_init(struct task_pool *pool, struct report *report,
                    const struct symbol_settings *settings);
void task_pool_deinit(struct task_pool *pool);

/* These return when the sites are as complete as they will get. */
void task_pool_wait_for(struct task_pool *pool, const struct stack *stack);
void task_pool_wait_for_all(struct task_pool *pool);

/* Asks for the nodes that are wanted. False if there were none. With no answer, one stays unknown.
 */
bool task_pool_follow_up(struct task_pool *pool);
