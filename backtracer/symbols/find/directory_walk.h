/*
 * The files under a debug directory that has no layout, only whatever a user put there.
 *
 * Links are followed, since build systems publish their outputs by them. /usr/lib/debug is never
 * walked: packages keep it in order, and every crash in a stripped library would pay for it.
 */
#pragma once

#include <stdbool.h>

enum {
    WALK_ENTRIES_MAX = 20000,
    WALK_DEPTH_MAX = 16
};

enum walk_outcome {
    WALK_NOT_FOUND,
    WALK_FOUND,
    WALK_CUT_SHORT /* not found, but a limit left some of it unseen */
};

/* Offers each regular file, the shallowest first, until `is_wanted` takes one. */
enum walk_outcome directory_walk(const char *directory,
                                 bool (*is_wanted)(const char *path, void *argument),
                                 void *argument);
