#include "backtracer/target/proc/memory_group.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "backtracer/base/macros.h"
#include "protocol/text_scan.h"

enum {
    TEXT_MAX = 8192
};

/* For no limit, v2 writes "max" and v1 the largest count of pages that it can hold. */
#define NO_LIMIT_FROM (UINT64_C(1) << 62)

struct memory_files {
    const char *membership; /* what comes before the group's path in /proc/PID/cgroup */
    const char *mount;
    const char *usage, *limit, *high, *events, *kernel_usage, *swap_usage;
    /* Keys of memory.stat. */
    const char *inactive, *active, *dirty, *writeback, *slab, *anonymous, *shared, *kernel, *swap;
};

/* Where both versions are mounted, the controller is in v1 if it is listed there. */
static const struct memory_files versions[] = {
    {
        .membership = ":memory:",
        .mount = "/sys/fs/cgroup/memory",
        .usage = "memory.usage_in_bytes",
        .limit = "memory.limit_in_bytes",
        .events = "memory.oom_control",
        .kernel_usage = "memory.kmem.usage_in_bytes",
        .inactive = "\ntotal_inactive_file ",
        .active = "\ntotal_active_file ",
        .dirty = "\ntotal_dirty ",
        .writeback = "\ntotal_writeback ",
        .anonymous = "\ntotal_rss ",
        .shared = "\ntotal_shmem ",
        .swap = "\ntotal_swap ",
    },
    {
        .membership = "\n0::",
        .mount = "/sys/fs/cgroup",
        .usage = "memory.current",
        .limit = "memory.max",
        .high = "memory.high",
        .events = "memory.events",
        .swap_usage = "memory.swap.current",
        .inactive = "\ninactive_file ",
        .active = "\nactive_file ",
        .dirty = "\nfile_dirty ",
        .writeback = "\nfile_writeback ",
        .slab = "\nslab_reclaimable ",
        .anonymous = "\nanon ",
        .shared = "\nshmem ",
        .kernel = "\nkernel ",
    },
};

/* The text starts with a newline, so that every line has one before it. */
static const char *read_lines(int directory, const char *name, char text[TEXT_MAX])
{
    AUTO_CLOSE int fd = name ? openat(directory, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    ssize_t length = fd < 0 ? -1 : read(fd, text + 1, TEXT_MAX - 2);
    text[0] = '\n';
    text[1 + MAX(length, 0)] = '\0';
    return text;
}

static int64_t amount_after(const char *text, const char *key)
{
    uint64_t amount = key ? text_number(text_after(text, key), 10) : 0;
    return amount < NO_LIMIT_FROM ? (int64_t)amount : 0;
}

static int64_t read_amount(int directory, const char *name)
{
    char text[TEXT_MAX];
    return amount_after(read_lines(directory, name, text), "\n");
}

/*
 * A container may be told its path on the host, and yet have its own group at the mount's root: the
 * walk then passes over missing directories and ends there.
 */
static void open_levels(struct memory_group *group, const char *member_of)
{
    char path[PATH_MAX];
    size_t root = strlen(group->files->mount);
    snprintf(path, sizeof path, "%s%.*s", group->files->mount, (int)strcspn(member_of, "\n"),
             member_of);
    if (strcmp(path + root, "/") == 0 || strncmp(path + root, "/..", 3) == 0)
        path[root] = '\0';
    for (; strlen(path) >= root && group->level_count < MEMORY_LEVELS_MAX;
         *strrchr(path, '/') = '\0') {
        int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (directory >= 0 && faccessat(directory, group->files->usage, R_OK, 0) == 0)
            group->levels[group->level_count++] = directory;
        else if (directory >= 0)
            close(directory);
    }
}

bool memory_group_init(struct memory_group *group)
{
    char text[TEXT_MAX];
    bool is_listed = read_lines(AT_FDCWD, "/proc/self/cgroup", text)[1];
    *group = (struct memory_group){0};
    for (size_t i = 0; i < COUNT_OF(versions) && !group->level_count; i++) {
        const char *path = text_after(text, versions[i].membership);
        group->files = &versions[i];
        if (*path || !is_listed)
            open_levels(group, path);
    }
    return group->level_count;
}

void memory_group_deinit(struct memory_group *group)
{
    while (group->level_count)
        close(group->levels[--group->level_count]);
}

struct memory_use memory_group_glance(const struct memory_group *group, size_t level)
{
    if (level >= group->level_count)
        return (struct memory_use){0};
    int directory = group->levels[level];
    return (struct memory_use){.used = read_amount(directory, group->files->usage),
                               .limit = read_amount(directory, group->files->limit),
                               .throttled_at = read_amount(directory, group->files->high)};
}

struct memory_use memory_group_read(const struct memory_group *group, size_t level)
{
    struct memory_use use = memory_group_glance(group, level);
    if (!use.used)
        return use;
    const struct memory_files *files = group->files;
    int directory = group->levels[level];
    char text[TEXT_MAX];
    read_lines(directory, "memory.stat", text);
    int64_t cached = amount_after(text, files->inactive) + amount_after(text, files->active);
    int64_t unwritten = amount_after(text, files->dirty) + amount_after(text, files->writeback);
    /* A walk over many files fills a cgroup to its limit with dentries and inodes. */
    int64_t slab = amount_after(text, files->slab);
    use.reclaimable = MIN(MAX(cached - unwritten, 0) + slab, use.used);
    use.used -= use.reclaimable;
    use.anonymous = amount_after(text, files->anonymous);
    use.shared = amount_after(text, files->shared);
    use.kernel = MAX(amount_after(text, files->kernel) - slab, 0) +
                 read_amount(directory, files->kernel_usage);
    use.swapped = amount_after(text, files->swap) + read_amount(directory, files->swap_usage);
    return use;
}

struct memory_use memory_group_read_tightest(const struct memory_group *group)
{
    struct memory_use tightest = memory_group_read(group, 0);
    for (size_t level = 1; level < group->level_count; level++) {
        if (!memory_group_glance(group, level).limit)
            continue;
        struct memory_use use = memory_group_read(group, level);
        if (!tightest.limit || use.limit - use.used < tightest.limit - tightest.used)
            tightest = use;
    }
    return tightest;
}

int64_t memory_group_oom_kills(const struct memory_group *group)
{
    char text[TEXT_MAX];
    if (!group->level_count ||
        !strstr(read_lines(group->levels[0], group->files->events, text), "\noom_kill "))
        return -1;
    return amount_after(text, "\noom_kill ");
}

bool memory_group_is_shared(const struct memory_group *group, int64_t tolerance)
{
    struct stat status;
    if (fstat(group->levels[0], &status) == 0 && status.st_nlink > 2)
        return true;
    char text[TEXT_MAX];
    int64_t others = 0;
    for (const char *line = read_lines(group->levels[0], "cgroup.procs", text); line && line[1];
         line = strchr(line + 1, '\n')) {
        int32_t pid = (int32_t)text_number(line + 1, 10);
        if (!pid) /* it is in another PID namespace */
            return true;
        others += pid == getpid() ? 0 : memory_of_process(pid);
    }
    return others > tolerance;
}

int64_t memory_of_process(int32_t pid)
{
    char path[32], text[TEXT_MAX];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    read_lines(AT_FDCWD, path, text);
    const char *const keys[] = {"\nRssAnon:", "\nRssShmem:"};
    int64_t kib = 0;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        kib += strtoll(text_after(text, keys[i]), NULL, 10);
    return kib * 1024;
}
