#include "protocol/cgroup.h"

#include <stdbool.h>

#include "protocol/text_scan.h"

enum {
    GROUP_PATH_MAX = 1024,
    FILE_NAME_MAX = 32,
    FILE_TEXT_MAX = 4096,
    KEY_MAX = 22,
#ifdef IN_HOOK
    LIMITS_MAX = 1
#else
    LIMITS_MAX = 2
#endif
};

/* For no limit, v2 writes "max" and v1 the largest count of pages that it can hold. */
#define NO_LIMIT_FROM (UINT64_C(1) << 62)

struct hierarchy {
    char membership[9]; /* what comes before the group's path in /proc/PID/cgroup */
    char mount[22];
    char limits[LIMITS_MAX][23];
    char usage[23];
    /* Keys of memory.stat. Shared memory and tmpfs, which cannot be dropped, are in none. */
    char cached[2][KEY_MAX];
    char unwritten[2][KEY_MAX];
};

/* Where both versions are mounted, the controller is in v1 if it is listed there. */
static const struct hierarchy hierarchies[] = {
    {
        .membership = ":memory:",
        .mount = "/sys/fs/cgroup/memory",
        .limits = {"/memory.limit_in_bytes"},
        .usage = "/memory.usage_in_bytes",
        .cached = {"\ntotal_inactive_file ", "\ntotal_active_file "},
        .unwritten = {"\ntotal_dirty ", "\ntotal_writeback "},
    },
    {
        .membership = "\n0::",
        .mount = "/sys/fs/cgroup",
#ifdef IN_HOOK
        .limits = {"/memory.max"},
#else
        /* Past memory.high nothing is killed, but the throttling would outlast the deadline. */
        .limits = {"/memory.max", "/memory.high"},
#endif
        .usage = "/memory.current",
        .cached = {"\ninactive_file ", "\nactive_file "},
        .unwritten = {"\nfile_dirty ", "\nfile_writeback "},
    },
};

struct group {
    const struct hierarchy *hierarchy;
    cgroup_file_reader *read_file;
    char *path_end;
    char path[GROUP_PATH_MAX + FILE_NAME_MAX];
    char text[FILE_TEXT_MAX]; /* starts with a newline, so that every line has one before it */
};

static char *append_line(char *end, const char *text, const char *limit)
{
    while (*text && *text != '\n' && end < limit)
        *end++ = *text++;
    *end = '\0';
    return end;
}

static const char *read_group_file(struct group *group, const char *name)
{
    append_line(group->path_end, name, group->path_end + FILE_NAME_MAX - 1);
    group->read_file(group->path, group->text + 1, sizeof group->text - 1);
    return group->text + 1;
}

static uint64_t less_or_zero(uint64_t from, uint64_t amount)
{
    return from > amount ? from - amount : 0;
}

static uint64_t read_number(struct group *group, const char *name)
{
    return text_number(read_group_file(group, name), 10);
}

/* Of two keys of memory.stat. */
static uint64_t sum_of(const struct group *group, const char keys[2][KEY_MAX])
{
    return text_number(text_after(group->text, keys[0]), 10) +
           text_number(text_after(group->text, keys[1]), 10);
}

static uint64_t headroom_under(struct group *group, const char *limit_name)
{
    const struct hierarchy *hierarchy = group->hierarchy;
    uint64_t limit = read_number(group, limit_name);
    if (group->text[1] < '0' || group->text[1] > '9' || limit >= NO_LIMIT_FROM)
        return UINT64_MAX;

    uint64_t used = read_number(group, hierarchy->usage);
    read_group_file(group, "/memory.stat");
    uint64_t droppable =
        less_or_zero(sum_of(group, hierarchy->cached), sum_of(group, hierarchy->unwritten));
    return less_or_zero(limit, less_or_zero(used, droppable));
}

/*
 * A container may be told its path on the host, and yet have its own group at the mount's root: the
 * walk then passes over missing directories and ends there.
 */
static uint64_t headroom_along(struct group *group, const char *path)
{
    const char *limit = group->path + GROUP_PATH_MAX;
    char *root = append_line(group->path, group->hierarchy->mount, limit);
    group->path_end = append_line(root, path, limit);
    if (group->path_end == root + 1)
        group->path_end = root;
    for (uint64_t least = UINT64_MAX;;) {
        for (size_t i = 0; i < LIMITS_MAX && *group->hierarchy->limits[i]; i++) {
            uint64_t headroom = headroom_under(group, group->hierarchy->limits[i]);
            least = headroom < least ? headroom : least;
        }
        if (group->path_end == root)
            return least;
        while (--group->path_end > root && *group->path_end != '/')
            continue;
    }
}

uint64_t cgroup_headroom(const char *memberships, cgroup_file_reader *read_file)
{
    struct group group;
    group.read_file = read_file;
    group.text[0] = '\n';
    read_file(memberships, group.text + 1, sizeof group.text - 1);
    bool is_listed = group.text[1];
    uint64_t headroom = UINT64_MAX;
    for (group.hierarchy = hierarchies; group.hierarchy < hierarchies + 2; group.hierarchy++) {
        const char *path = is_listed ? text_after(group.text, group.hierarchy->membership) : "";
        if (is_listed && !*path)
            continue;
        headroom = headroom_along(&group, path);
        if (is_listed || headroom != UINT64_MAX)
            break;
    }
    return headroom;
}
