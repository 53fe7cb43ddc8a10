/*
 * The files of a live target's threads in /proc, reached from one descriptor of their directory.
 * That takes no round trip to a hook, and still works once the process has been let go.
 */
#pragma once

#include <dirent.h>

#include "backtracer/base/address_table.h"
#include "backtracer/base/buffer.h"
#include "backtracer/target/target.h"

struct task_files {
    struct target *target;
    int directory;            /* negative if there is no /proc */
    int32_t pid;              /* as that /proc numbers it */
    bool numbers_differ;      /* from those of the process's own PID namespace */
    struct address_table ids; /* then, by a thread's own id */
};

void task_files_init(struct task_files *files, struct target *target);
void task_files_deinit(struct task_files *files);

/* The name of a thread's directory, or 0. */
int32_t task_files_id(const struct task_files *files, int32_t tid);

/* Paths start in the directory of threads, so "../../1/comm" is another process's. */
#define TASK_FILES_PROC "../.."

/* In place of what `text` held. It is empty if the file cannot be read. */
PRINTF_LIKE(3)
const char *task_files_read(const struct task_files *files, struct buffer *text, const char *format,
                            ...);

/* NULL on failure. */
PRINTF_LIKE(2) DIR *task_files_list(const struct task_files *files, const char *format, ...);

/* The next entry that is a number, or -1. */
int32_t task_files_next(DIR *listing);

/* The CPU time that a thread has used, or -1. */
int64_t task_files_cpu_ms(const struct task_files *files, int32_t tid);

struct other_process {
    int32_t pid; /* as the target numbers it; 0 if it cannot see it */
    char name[THREAD_NAME_SIZE];
};

/* By its id in /proc. False if it is gone. */
bool task_files_describe(const struct task_files *files, int32_t id, struct other_process *process);

/* The child with that pid, or for 0 the only one. False if there is none, or no telling. */
bool task_files_find_child(const struct task_files *files, int32_t pid,
                           struct other_process *child);
