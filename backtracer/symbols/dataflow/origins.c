/*
 * Each step starts out as a join of its own, and one that has only one other value to join turns
 * into that value (Aycock and Horspool). Stopping early leaves needless joins, and nothing false.
 *
 * A value's number is that of its join, or that of its writer plus the count of steps.
 */
#include "backtracer/symbols/dataflow/origins.h"

#include "backtracer/base/alloc.h"

enum {
    PASSES_MAX = 16
};

static int value_before(const struct origins *origins, int step)
{
    int *same_as = origins->same_as, value = step;
    while (value < origins->code->count && same_as[value] != value)
        value = same_as[value];
    for (int at = step, next; at != value; at = next) {
        next = same_as[at];
        same_as[at] = value;
    }
    return value;
}

static int value_after(const struct origins *origins, int step)
{
    return origins->writes[step] ? origins->code->count + step : value_before(origins, step);
}

static bool simplify(const struct origins *origins, int join)
{
    const struct step *step = &origins->code->steps[join];
    int only = join;
    for (int i = 0; i < step->source_count; i++) {
        int value = value_after(origins, step->sources[i]);
        if (value != join && only != join && value != only)
            return false;
        only = value == join ? only : value;
    }
    origins->same_as[join] = only;
    return only != join;
}

struct origins origins_find(const struct code *code, const bool *writes, struct arena *arena)
{
    struct origins origins = {code, writes, arena_alloc(arena, (size_t)code->count * sizeof(int))};
    for (int i = 0; i < code->count; i++)
        origins.same_as[i] = i;
    bool has_changed = true;
    for (int pass = 0; has_changed && pass < PASSES_MAX; pass++) {
        has_changed = false;
        for (int i = 0; i < code->count; i++)
            has_changed |= origins.same_as[i] == i && simplify(&origins, i);
    }
    return origins;
}

size_t origins_writers(const struct origins *origins, int join, int writers[ORIGINS_WRITERS_MAX])
{
    int count = origins->code->count;
    AUTO_FREE bool *is_seen = alloc_zeroed(2 * (size_t)count, sizeof *is_seen);
    AUTO_FREE int *joins = alloc_zeroed((size_t)count, sizeof *joins);
    size_t found = 0, waiting = 0;
    is_seen[join] = true;
    for (joins[waiting++] = join; waiting;) {
        const struct step *step = &origins->code->steps[joins[--waiting]];
        if (!step->source_count)
            return 0;
        for (int i = 0; i < step->source_count; i++) {
            int value = value_after(origins, step->sources[i]);
            if (is_seen[value])
                continue;
            is_seen[value] = true;
            if (value < count)
                joins[waiting++] = value;
            else if (found == ORIGINS_WRITERS_MAX)
                return 0;
            else
                writers[found++] = value - count;
        }
    }
    return found;
}

struct origin origins_before(const struct origins *origins, int step)
{
    int value = value_before(origins, step), count = origins->code->count;
    return (struct origin){value % count, value < count};
}
