#include "backtracer/target/tasks.h"

#include <bsd/stdlib.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "backtracer/target/target.h"
#include "backtracer/util/alloc.h"

enum {
    TASK_FILE_MAX = 64 << 20
};

int task_open(const struct task *task, const char *name, int flags)
{
    AUTO_FREE char *path = alloc_format("/proc/%d/task/%d/%s", task->pid, task->tid, name);
    return open(path, flags | O_CLOEXEC);
}

int task_read_file(const struct task *task, const char *name, struct buffer *text)
{
    AUTO_CLOSE int fd = task_open(task, name, O_RDONLY);
    return fd < 0 ? errno : buffer_read(text, fd, TASK_FILE_MAX);
}

/* The last number on the line, which for ids is the one in the innermost namespace. */
static uint64_t field(const char *status, const char *label, int base)
{
    const char *line = strstr(status, label);
    const char *tab = line ? memrchr(line, '\t', 1 + strcspn(line + 1, "\n")) : NULL;
    return tab ? strtoull(tab, NULL, base) : 0;
}

bool task_read(struct task *task, pid_t pid, pid_t tid)
{
    AUTO_BUFFER struct buffer text = {0};
    task_read_file(&(struct task){tid, pid}, "status", &text);
    const char *status = buffer_text(&text);
    const char *state = strstr(status, "\nState:\t");
    if (!state)
        return false;
    *task = (struct task){
        .tid = tid,
        .pid = (pid_t)field(status, "\nTgid:", 10),
        .inner_tid = (pid_t)field(status, "\nNSpid:", 10),
        .inner_pid = (pid_t)field(status, "\nNStgid:", 10),
        .tracer = (pid_t)field(status, "\nTracerPid:", 10),
        .state = state[strlen("\nState:\t")],
        .pending = field(status, "\nSigPnd:", 16),
        .blocked = field(status, "\nSigBlk:", 16),
        .ignored = field(status, "\nSigIgn:", 16),
        .caught = field(status, "\nSigCgt:", 16),
    };
    if (!task->inner_tid) {
        task->inner_tid = tid;
        task->inner_pid = task->pid;
    }
    return true;
}

void tasks_read(struct tasks *tasks, pid_t pid)
{
    tasks->count = 0;
    AUTO_FREE char *path = alloc_format("/proc/%d/task", pid);
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (struct dirent *entry; tasks->count < TARGET_THREADS_MAX && (entry = readdir(directory));) {
        pid_t tid = (pid_t)strtonum(entry->d_name, 1, INT32_MAX, NULL);
        struct task task;
        if (!tid || !task_read(&task, pid, tid) || task.state == 'Z' || task.state == 'X')
            continue;
        tasks->all = alloc_grow(tasks->all, &tasks->capacity, tasks->count + 1, sizeof task);
        tasks->all[tasks->count++] = task;
    }
    closedir(directory);
}

void tasks_deinit(struct tasks *tasks)
{
    free(tasks->all);
}
