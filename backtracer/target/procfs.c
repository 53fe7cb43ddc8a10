#include "backtracer/target/procfs.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MAP_TEXT_MAX = 64 << 20,
    STATUS_MAX = 1 << 20,
    DESCRIPTORS_MAX = 4096,
};

int procfs_open(struct target *target, const char *name)
{
    if (!target->proc_directory)
        return -ENOENT;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", target->proc_directory, name);
    return target->ops->open(target, *name == '/' ? name : path);
}

int procfs_read(struct target *target, const char *name, struct buffer *text, size_t limit)
{
    AUTO_CLOSE int fd = procfs_open(target, name);
    return fd < 0 ? -fd : buffer_read(text, fd, limit);
}

int procfs_read_map(struct target *target, struct memory_map *map)
{
    AUTO_BUFFER struct buffer text = {0};
    /* qemu-user emulates no other map than this, which is empty once the main thread has ended. */
    bool is_own = strcmp(target->proc_directory, "/proc/thread-self") == 0;
    int error = is_own ? procfs_read(target, "/proc/self/maps", &text, MAP_TEXT_MAX) : 0;
    if (!text.length)
        error = procfs_read(target, "maps", &text, MAP_TEXT_MAX);
    memory_map_parse(map, text.bytes);
    return error;
}

int procfs_open_page_states(struct target *target)
{
    return procfs_open(target, "pagemap");
}

int procfs_open_memory(struct target *target)
{
    return procfs_open(target, "mem");
}

int64_t procfs_size_of_open_file(struct target *target, uint64_t inode)
{
    AUTO_CLOSE int descriptors = procfs_open(target, "fd");
    for (int fd = 0; descriptors >= 0 && fd < DESCRIPTORS_MAX; fd++) {
        char name[16];
        snprintf(name, sizeof name, "%d", fd);
        struct stat status;
        if (fstatat(descriptors, name, &status, 0) == 0 && S_ISREG(status.st_mode) &&
            status.st_ino == inode)
            return status.st_size;
    }
    return -1;
}

const char *procfs_name_of_process(struct target *target, int32_t pid, struct arena *arena)
{
    if (target->is_core && pid == target->pid && *target->name)
        return arena_string(arena, target->name);
    AUTO_BUFFER struct buffer name = {0};
    if (target->has_unlisted_threads ||
        procfs_read(target, arena_format(arena, "/proc/%d/comm", pid), &name, PIPE_BUF) != 0)
        return NULL;
    return name.length ? arena_substring(arena, name.bytes, name.length - 1) : NULL;
}

struct task procfs_status(struct target *target)
{
    AUTO_BUFFER struct buffer text = {0};
    procfs_read(target, "status", &text, STATUS_MAX);
    struct task task = {0};
    task_parse(&task, buffer_text(&text));
    return task;
}

void procfs_end_listing(DIR **listing)
{
    if (*listing)
        closedir(*listing);
}

uint64_t procfs_field(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}
