#include "backtracer/target/procfs.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "backtracer/base/alloc.h"

enum {
    MAP_TEXT_MAX = 64 << 20,
    STATUS_MAX = 1 << 20,
    DESCRIPTORS_MAX = 4096,
    USAGE_LINES_MAX = 1 << 26,
    PAGE_STATES_BATCH = 1024,
    PAGE_PRESENT_BIT = 63,
    PAGE_EXCLUSIVE_BIT = 56,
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

static void close_stream(FILE **stream)
{
    if (*stream)
        fclose(*stream);
}

static uint64_t bytes_after(const char *line, const char *label)
{
    return strncmp(line, label, strlen(label)) == 0 ? procfs_field(line, label) * 1024 : 0;
}

/* A line at a time, since it has a kilobyte for each mapping. */
int procfs_visit_usage(struct target *target,
                       void (*visit)(void *argument, const struct mapping_usage *usage),
                       void *argument)
{
    int fd = procfs_open(target, "smaps");
    if (fd < 0)
        return -fd;
    CLEANUP(close_stream) FILE *stream = alloc_check(fdopen(fd, "r"));
    struct mapping_usage usage = {0};
    char line[256];
    size_t lines_left = USAGE_LINES_MAX;
    for (bool is_start = true; fgets(line, sizeof line, stream); is_start = strchr(line, '\n')) {
        if (!lines_left--)
            return EFBIG;
        if (!is_start)
            continue;
        char *rest;
        uint64_t start = strtoull(line, &rest, 16);
        if (*rest == '-') {
            if (usage.span.size)
                visit(argument, &usage);
            usage = (struct mapping_usage){{start, strtoull(rest + 1, NULL, 16) - start}};
        }
        /* Pages of hugetlbfs are not in Rss. */
        usage.resident += bytes_after(line, "Rss:") + bytes_after(line, "Shared_Hugetlb:") +
                          bytes_after(line, "Private_Hugetlb:");
        usage.swapped += bytes_after(line, "Swap:");
        if (strncmp(line, "VmFlags:", strlen("VmFlags:")) == 0)
            usage.is_kept_from_cores =
                strstr(line, " dd") || strstr(line, " io") || strstr(line, " pf");
    }
    if (!usage.span.size || ferror(stream))
        return ESRCH;
    visit(argument, &usage);
    return 0;
}

bool procfs_count_pages(int page_states, uint64_t start, uint64_t end, struct page_counts *counts)
{
    uint64_t page_size = (uint64_t)getpagesize();
    uint64_t states[PAGE_STATES_BATCH];
    for (uint64_t page = start / page_size, count; page < end / page_size; page += count) {
        count = MIN(end / page_size - page, COUNT_OF(states));
        if (pread(page_states, states, count * sizeof *states, (off_t)(page * sizeof *states)) !=
            (ssize_t)(count * sizeof *states))
            return false;
        for (size_t i = 0; i < count; i++) {
            counts->present += (states[i] >> PAGE_PRESENT_BIT & 1) * page_size;
            counts->own += (states[i] >> PAGE_EXCLUSIVE_BIT & 1) * page_size;
        }
    }
    return true;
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
