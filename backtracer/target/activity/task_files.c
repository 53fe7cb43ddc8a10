#include "backtracer/target/activity/task_files.h"

#include <bsd/stdlib.h>
#include <bsd/string.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/base/deadline.h"
#include "backtracer/target/procfs.h"

enum {
    PATH_SIZE = 96,
    FILE_MAX = 16 << 20,
    PARENTS_MAX = 256, /* threads whose children are looked for */
    /* Fields of `stat`, numbered as in proc(5). */
    STAT_STATE = 3,
    STAT_USER_TIME = 14,
    STAT_SYSTEM_TIME = 15,
    STAT_EXIT_SIGNAL = 38,
};

__attribute__((format(printf, 2, 0))) static int open_path(const struct task_files *files,
                                                           const char *format, va_list arguments)
{
    char path[PATH_SIZE];
    vsnprintf(path, sizeof path, format, arguments);
    return files->directory < 0 ? -1 : openat(files->directory, path, O_RDONLY | O_CLOEXEC);
}

const char *task_files_read(const struct task_files *files, struct buffer *text, const char *format,
                            ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_CLOSE int fd = open_path(files, format, arguments);
    va_end(arguments);
    buffer_truncate(text, 0);
    if (fd >= 0)
        buffer_read(text, fd, FILE_MAX);
    return buffer_text(text);
}

DIR *task_files_list(const struct task_files *files, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_CLOSE int fd = open_path(files, format, arguments);
    va_end(arguments);
    DIR *listing = fd >= 0 ? fdopendir(fd) : NULL;
    if (listing)
        take_fd(&fd);
    return listing;
}

int32_t task_files_next(DIR *listing)
{
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *problem;
        int32_t number = (int32_t)strtonum(entry->d_name, 0, INT32_MAX, &problem);
        if (!problem)
            return number;
    }
    return -1;
}

void task_files_init(struct task_files *files, struct target *target)
{
    *files = (struct task_files){target, procfs_open(target, "..")};
    AUTO_BUFFER struct buffer text = {0};
    struct task task;
    if (!task_parse(&task, task_files_read(files, &text, "../status"))) {
        close_fd_at(&files->directory);
        return;
    }
    files->pid = task.pid;
    files->numbers_differ = task.pid != task.inner_pid;
    if (!files->numbers_differ)
        return;
    CLEANUP(procfs_end_listing) DIR *threads = task_files_list(files, ".");
    for (int32_t id; files->ids.count < THREADS_MAX && (id = task_files_next(threads)) > 0;) {
        if (task_parse(&task, task_files_read(files, &text, "%d/status", id)))
            address_table_put(&files->ids, (uint64_t)task.inner_tid, (void *)(intptr_t)id);
    }
}

void task_files_deinit(struct task_files *files)
{
    close_fd_at(&files->directory);
    address_table_deinit(&files->ids);
}

int32_t task_files_id(const struct task_files *files, int32_t tid)
{
    return files->numbers_differ ? (int32_t)(intptr_t)address_table_get(&files->ids, (uint64_t)tid)
                                 : tid;
}

/* The name before these fields may have any bytes in it. */
static uint64_t stat_field(const char *text, int number)
{
    const char *at = strrchr(text, ')');
    for (int field = STAT_STATE; at && field <= number; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

int64_t task_files_cpu_ms(const struct task_files *files, int32_t tid)
{
    AUTO_BUFFER struct buffer text = {0};
    int32_t id = task_files_id(files, tid);
    uint64_t ns = strtoull(task_files_read(files, &text, "%d/schedstat", id), NULL, 10);
    if (ns)
        return (int64_t)(ns / NS_PER_MS);
    /* Not every kernel keeps that. This counts only whole ticks. */
    const char *stat = task_files_read(files, &text, "%d/stat", id);
    uint64_t ticks = stat_field(stat, STAT_USER_TIME) + stat_field(stat, STAT_SYSTEM_TIME);
    return *stat ? (int64_t)(ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK) & INT64_MAX) : -1;
}

/* A process has an id in each PID namespace from /proc's down to its own. */
static size_t namespace_depth(const char *status)
{
    const char *at = strstr(status, "\nNStgid:");
    size_t depth = 0;
    while (at && *++at && *at != '\n')
        depth += *at == '\t';
    return depth;
}

static bool shares_pid_namespace(const struct task_files *files, int32_t id)
{
    char path[PATH_SIZE], ours[PATH_SIZE] = "", theirs[PATH_SIZE] = "";
    snprintf(path, sizeof path, TASK_FILES_PROC "/%d/ns/pid", id);
    return readlinkat(files->directory, "../ns/pid", ours, sizeof ours - 1) > 0 &&
           readlinkat(files->directory, path, theirs, sizeof theirs - 1) > 0 &&
           strcmp(ours, theirs) == 0;
}

bool task_files_describe(const struct task_files *files, int32_t id, struct other_process *process)
{
    AUTO_BUFFER struct buffer text = {0};
    struct task task;
    if (!task_parse(&task, task_files_read(files, &text, TASK_FILES_PROC "/%d/status", id)))
        return false;
    *process = (struct other_process){id};
    if (files->numbers_differ) {
        size_t depth = namespace_depth(text.bytes);
        bool is_beside = task.parent == files->pid
                             ? depth == namespace_depth(task_files_read(files, &text, "../status"))
                             : shares_pid_namespace(files, id);
        process->pid = is_beside ? task.inner_pid : 0;
    }
    const char *name = task_files_read(files, &text, TASK_FILES_PROC "/%d/comm", id);
    strlcpy(process->name, name, MIN(text.length, sizeof process->name));
    return true;
}

/* A child of the hook's sends no SIGCHLD, and so the program's wait does not see it. */
static bool is_ordinary_child(const struct task_files *files, int32_t id)
{
    AUTO_BUFFER struct buffer text = {0};
    return stat_field(task_files_read(files, &text, TASK_FILES_PROC "/%d/stat", id),
                      STAT_EXIT_SIGNAL) == SIGCHLD;
}

bool task_files_find_child(const struct task_files *files, int32_t pid, struct other_process *child)
{
    if (pid && !files->numbers_differ)
        return task_files_describe(files, pid, child);
    AUTO_BUFFER struct buffer list = {0};
    CLEANUP(procfs_end_listing) DIR *threads = task_files_list(files, ".");
    size_t parents = 0, found = 0;
    for (int32_t thread; (thread = task_files_next(threads)) > 0;) {
        if (++parents > PARENTS_MAX)
            return false;
        char *rest = (char *)task_files_read(files, &list, "%d/children", thread);
        for (int32_t id; (id = (int32_t)strtol(rest, &rest, 10)) > 0;) {
            if (!is_ordinary_child(files, id) || !task_files_describe(files, id, child))
                continue;
            if (pid ? child->pid == pid : ++found > 1)
                return pid;
        }
    }
    return found;
}
