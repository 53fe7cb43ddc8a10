#include "backtracer/util/cgroup.h"

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>

#include "backtracer/util/alloc.h"
#include "backtracer/util/buffer.h"

enum {
    CGROUP_FILE_MAX = 16 << 10
};

/* For no limit, v2 writes "max" and v1 the largest count of pages that it can hold. */
#define NO_LIMIT_FROM (UINT64_C(1) << 62)

struct hierarchy {
    const char *mount;
    const char *limits[2];
    const char *usage;
    /* Keys of memory.stat. Shared memory and tmpfs, which cannot be dropped, are in none. */
    const char *cached[2];
    const char *unwritten[2];
};

static const struct hierarchy version_1 = {
    .mount = "/sys/fs/cgroup/memory",
    .limits = {"memory.limit_in_bytes"},
    .usage = "memory.usage_in_bytes",
    .cached = {"total_inactive_file ", "total_active_file "},
    .unwritten = {"total_dirty ", "total_writeback "},
};

/* Past memory.high nothing is killed, but the throttling would outlast the deadline. */
static const struct hierarchy version_2 = {
    .mount = "/sys/fs/cgroup",
    .limits = {"memory.max", "memory.high"},
    .usage = "memory.current",
    .cached = {"inactive_file ", "active_file "},
    .unwritten = {"file_dirty ", "file_writeback "},
};

static void read_file(const char *directory, const char *name, struct buffer *text)
{
    AUTO_FREE char *path = alloc_format("%s/%s", directory, name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd >= 0)
        buffer_read(text, fd, CGROUP_FILE_MAX);
}

static uint64_t read_number(const char *group, const char *name, uint64_t otherwise)
{
    AUTO_BUFFER struct buffer text = {0};
    read_file(group, name, &text);
    char *end;
    uint64_t number = strtoull(buffer_text(&text), &end, 10);
    return end == buffer_text(&text) ? otherwise : number;
}

/* What follows `start` on the first line that begins with it, or NULL. */
static const char *after_line_start(const char *text, const char *start)
{
    for (const char *at = text; (at = strstr(at, start)); at++) {
        if (at == text || at[-1] == '\n')
            return at + strlen(start);
    }
    return NULL;
}

static uint64_t sum_of(const struct buffer *statistics, const char *const keys[2])
{
    uint64_t sum = 0;
    for (int i = 0; i < 2; i++) {
        const char *value = after_line_start(buffer_text(statistics), keys[i]);
        sum += value ? strtoull(value, NULL, 10) : 0;
    }
    return sum;
}

static uint64_t headroom_of(const struct hierarchy *hierarchy, const char *group)
{
    uint64_t limit = UINT64_MAX;
    for (size_t i = 0; i < COUNT_OF(hierarchy->limits) && hierarchy->limits[i]; i++) {
        uint64_t stated = read_number(group, hierarchy->limits[i], UINT64_MAX);
        limit = MIN(limit, stated);
    }
    if (limit >= NO_LIMIT_FROM)
        return UINT64_MAX;

    AUTO_BUFFER struct buffer statistics = {0};
    read_file(group, "memory.stat", &statistics);
    uint64_t droppable = less_or_zero(sum_of(&statistics, hierarchy->cached),
                                      sum_of(&statistics, hierarchy->unwritten));
    return less_or_zero(limit, less_or_zero(read_number(group, hierarchy->usage, 0), droppable));
}

/*
 * `path` ends at a newline. A container may be told its path on the host, and yet have its own
 * group at the mount's root: the walk then passes over missing directories and ends there.
 */
static uint64_t headroom_along(const struct hierarchy *hierarchy, const char *path)
{
    uint64_t least = UINT64_MAX;
    size_t length = strcspn(path, "\n");
    for (const char *end = path + (length > 1 ? length : 0); end;
         end = memrchr(path, '/', (size_t)(end - path))) {
        AUTO_FREE char *group = alloc_format("%s%.*s", hierarchy->mount, (int)(end - path), path);
        uint64_t headroom = headroom_of(hierarchy, group);
        least = MIN(least, headroom);
    }
    return least;
}

uint64_t cgroup_headroom(void)
{
    AUTO_BUFFER struct buffer memberships = {0};
    read_file("/proc/self", "cgroup", &memberships);
    /* Where both versions are mounted, the controller is in v1 if it is listed there. */
    const char *path = strstr(buffer_text(&memberships), ":memory:");
    if (path)
        return headroom_along(&version_1, path + strlen(":memory:"));
    path = after_line_start(buffer_text(&memberships), "0::");
    if (path)
        return headroom_along(&version_2, path);
    uint64_t headroom = headroom_along(&version_2, "/");
    return headroom < UINT64_MAX ? headroom : headroom_along(&version_1, "/");
}
