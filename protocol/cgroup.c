#include "protocol/cgroup.h"

#include <stdbool.h>

#include "protocol/text_scan.h"

enum {
    GROUP_PATH_MAX = 1024,
    FILE_NAME_MAX = 32,
    FILE_TEXT_MAX = 4096
};

/* For no limit, v2 writes "max" and v1 the largest count of pages that it can hold. */
#define NO_LIMIT_FROM (UINT64_C(1) << 62)

struct hierarchy {
    char membership[9]; /* what comes before the group's path in /proc/PID/cgroup */
    char mount[22];
    char limits[2][23];
    char usage[23];
    /* Keys of memory.stat. Shared memory and tmpfs, which cannot be dropped, are in none. */
    char cached[2][22];
    char unwritten[2][18];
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

static uint64_t headroom_of(struct group *group)
{
    const struct hierarchy *hierarchy = group->hierarchy;
    uint64_t limit = NO_LIMIT_FROM;
    for (size_t i = 0; i < 2 && *hierarchy->limits[i]; i++) {
        const char *text = read_group_file(group, hierarchy->limits[i]);
        uint64_t stated = text_number(text, 10);
        if (*text >= '0' && *text <= '9' && stated < limit)
            limit = stated;
    }
    if (limit == NO_LIMIT_FROM)
        return UINT64_MAX;

    uint64_t used = text_number(read_group_file(group, hierarchy->usage), 10);
    read_group_file(group, "/memory.stat");
    uint64_t cached = 0;
    uint64_t unwritten = 0;
    for (size_t i = 0; i < 2; i++) {
        cached += text_number(text_after(group->text, hierarchy->cached[i]), 10);
        unwritten += text_number(text_after(group->text, hierarchy->unwritten[i]), 10);
    }
    return less_or_zero(limit, less_or_zero(used, less_or_zero(cached, unwritten)));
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
        uint64_t headroom = headroom_of(group);
        least = headroom < least ? headroom : least;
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
    for (size_t i = 0; i < 2 && headroom == UINT64_MAX; i++) {
        group.hierarchy = &hierarchies[i];
        const char *path = is_listed ? text_after(group.text, group.hierarchy->membership) : "";
        if (*path)
            return headroom_along(&group, path);
        if (!is_listed)
            headroom = headroom_along(&group, path);
    }
    return headroom;
}
