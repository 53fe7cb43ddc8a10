/*
 * The seccomp filters that we run under ourselves. They cannot be read, and may kill, so a child
 * that leaves no core tries a call before we rely on it.
 */
#pragma once

#include "backtracer/target/proc/tasks.h"

/* Its arguments must make it harmless, and be like the real ones where filters tend to look. */
struct trial_call {
    const char *name;
    long number;
    long arguments[3];
    void (*make)(void); /* in place of those two, for calls that only libc knows */
};

#define TRIAL_CALL(name, ...)                                                                      \
    {                                                                                              \
#name, SYS_##name,                                                                         \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

/* The first of the calls that would kill us, or NULL. */
const struct trial_call *own_filter_find_fatal(const struct trial_call *calls, size_t count);

static inline bool own_filter_spares(struct trial_call call)
{
    return !own_filter_find_fatal(&call, 1);
}

/*
 * Whether no thread has any filter but ours, as far as /proc can tell. They must have one source:
 * two sandboxed tools may have as many filters, and yet different ones. `is_kin` vouches for the
 * source.
 */
bool own_filter_covers(const struct tasks *tasks, bool is_kin);

bool own_filter_exists(void);
