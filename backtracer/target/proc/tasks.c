#include "backtracer/target/proc/tasks.h"

#include <bsd/stdlib.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "backtracer/base/alloc.h"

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

bool task_parse(struct task *task, const char *status)
{
    const char *state = strstr(status, "\nState:\t");
    if (!state)
        return false;
    uint64_t voluntary_switches = field(status, "\nvoluntary_ctxt_switches:", 10);
    *task = (struct task){
        .tid = (pid_t)field(status, "\nPid:", 10),
        .pid = (pid_t)field(status, "\nTgid:", 10),
        .inner_tid = (pid_t)field(status, "\nNSpid:", 10),
        .inner_pid = (pid_t)field(status, "\nNStgid:", 10),
        .parent = (pid_t)field(status, "\nPPid:", 10),
        .tracer = (pid_t)field(status, "\nTracerPid:", 10),
        .state = state[strlen("\nState:\t")],
        .pending = field(status, "\nSigPnd:", 16),
        .pending_for_process = field(status, "\nShdPnd:", 16),
        .blocked = field(status, "\nSigBlk:", 16),
        .ignored = field(status, "\nSigIgn:", 16),
        .caught = field(status, "\nSigCgt:", 16),
        .shows_signals = strstr(status, "\nSigCgt:"),
        .switches = voluntary_switches + field(status, "\nnonvoluntary_ctxt_switches:", 10),
        .voluntary_switches = voluntary_switches,
        .is_filtered = field(status, "\nSeccomp:", 10),
        .filter_count = (uint32_t)field(status, "\nSeccomp_filters:", 10),
        .has_no_new_privileges = field(status, "\nNoNewPrivs:", 10),
    };
    if (!task->inner_tid) {
        task->inner_tid = task->tid;
        task->inner_pid = task->pid;
    }
    return true;
}

bool task_read(struct task *task, pid_t pid, pid_t tid)
{
    AUTO_BUFFER struct buffer text = {0};
    task_read_file(&(struct task){tid, pid}, "status", &text);
    return task_parse(task, buffer_text(&text));
}

bool task_read_call(const struct task *task, struct sleeping_call *call)
{
    AUTO_BUFFER struct buffer text = {0};
    task_read_file(task, "syscall", &text);
    return sleeping_call_parse(call, buffer_text(&text));
}

enum descriptor_kind task_descriptor_kind(const struct task *task, const struct sleeping_call *call)
{
    AUTO_FREE char *path =
        alloc_format("/proc/%d/task/%d/fd/%d", task->pid, task->tid, (int)call->arguments[0]);
    /* Not stat(), which would wait for a file system that has hung. */
    char name[16] = "";
    if (readlink(path, name, sizeof name - 1) < 0 || strstr(name, "socket:") == name ||
        strstr(name, "/dev/") == name)
        return DESCRIPTOR_TIMED;
    return *name == '/' ? DESCRIPTOR_FILE : DESCRIPTOR_PIPE;
}

static void read_some(struct tasks *tasks, pid_t pid, size_t most)
{
    tasks->count = 0;
    AUTO_FREE char *path = alloc_format("/proc/%d/task", pid);
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (struct dirent *entry; tasks->count < most && (entry = readdir(directory));) {
        pid_t tid = (pid_t)strtonum(entry->d_name, 1, INT32_MAX, NULL);
        struct task task;
        if (!tid || !task_read(&task, pid, tid) || task.state == 'Z' || task.state == 'X')
            continue;
        tasks->all = alloc_grow(tasks->all, &tasks->capacity, tasks->count + 1, sizeof task);
        tasks->all[tasks->count++] = task;
    }
    closedir(directory);
}

void tasks_read(struct tasks *tasks, pid_t pid)
{
    read_some(tasks, pid, THREADS_MAX);
}

bool task_read_first(struct task *task, pid_t pid)
{
    CLEANUP(tasks_deinit) struct tasks tasks = {0};
    read_some(&tasks, pid, 1);
    if (tasks.count)
        *task = tasks.all[0];
    return tasks.count;
}

void tasks_deinit(struct tasks *tasks)
{
    free(tasks->all);
}

int yama_scope(void)
{
    AUTO_CLOSE int fd = open("/proc/sys/kernel/yama/ptrace_scope", O_RDONLY | O_CLOEXEC);
    char digit;
    return fd >= 0 && read(fd, &digit, 1) == 1 ? digit - '0' : 0;
}
