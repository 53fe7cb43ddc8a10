#include "backtracer/cli/alarm/gauge.h"

#include "backtracer/base/deadline.h"
#include "backtracer/base/macros.h"

enum {
    /* An init and a few shells do not make a container a shared one. */
    OTHERS_BYTES_MAX = 8 << 20,
    REFRESH_MS = 100,
};

void gauge_init(struct gauge *gauge, struct option_mark mark)
{
    *gauge = (struct gauge){mark, .tree.root = getpid()};
    bool has_group = memory_group_init(&gauge->group);
    struct memory_use own = memory_group_glance(&gauge->group, 0);
    /* With no limit it may be a login's, whose shell is small now and will start other things. */
    int64_t tolerance = gauge_ceiling(&own) ? OTHERS_BYTES_MAX : 0;
    gauge->counts_processes =
        !mark.share && (!has_group || memory_group_is_shared(&gauge->group, tolerance));
}

void gauge_deinit(struct gauge *gauge)
{
    memory_group_deinit(&gauge->group);
    free(gauge->tree.known);
}

int64_t gauge_ceiling(const struct memory_use *use)
{
    return use->limit && use->throttled_at ? MIN(use->limit, use->throttled_at)
                                           : MAX(use->limit, use->throttled_at);
}

/* All zero for a level that has no limit. One may be set at any time. */
static struct memory_use read_limited(const struct gauge *gauge, size_t level)
{
    struct memory_use glance = memory_group_glance(&gauge->group, level);
    return gauge_ceiling(&glance) ? memory_group_read(&gauge->group, level)
                                  : (struct memory_use){0};
}

static struct memory_use read_shares(const struct gauge *gauge)
{
    struct memory_use nearest = {0};
    for (size_t level = 0; level < gauge->group.level_count; level++) {
        struct memory_use use = read_limited(gauge, level);
        use.mark =
            (int64_t)((double)gauge_ceiling(&use) * (double)gauge->mark.share / OPTION_WHOLE_SHARE);
        if (use.mark && (!nearest.mark || use.mark - use.used < nearest.mark - nearest.used))
            nearest = use;
    }
    return nearest;
}

static struct memory_use read_processes(struct gauge *gauge)
{
    if (monotonic_ns() >= gauge->next_refresh_ns) {
        process_tree_refresh(&gauge->tree);
        gauge->next_refresh_ns = deadline_after(monotonic_ns(), REFRESH_MS).at_ns;
    }
    int64_t used = process_tree_memory(&gauge->tree, false);
    if (used >= gauge->mark.bytes / 2)
        used = process_tree_memory(&gauge->tree, true);
    return (struct memory_use){used, .is_of_processes = true};
}

struct memory_use gauge_read(struct gauge *gauge)
{
    if (gauge->mark.share)
        return read_shares(gauge);
    struct memory_use use =
        gauge->counts_processes ? read_processes(gauge) : memory_group_read(&gauge->group, 0);
    use.mark = gauge->mark.bytes;
    return use;
}

int64_t gauge_headroom(const struct gauge *gauge)
{
    int64_t least = INT64_MAX;
    for (size_t level = 0; level < gauge->group.level_count; level++) {
        struct memory_use use = read_limited(gauge, level);
        if (gauge_ceiling(&use))
            least = MIN(least, MAX(gauge_ceiling(&use) - use.used, 0));
    }
    return least;
}
