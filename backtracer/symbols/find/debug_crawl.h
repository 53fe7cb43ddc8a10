/*
 * The files under a debug directory that has no layout, only whatever a user put there.
 *
 * Links are followed, since build systems publish their outputs by them. /usr/lib/debug is never
 * crawled: packages keep it in order, and every crash in a stripped library would pay for it.
 */
#pragma once

#include <stdbool.h>

enum {
    CRAWL_ENTRIES_MAX = 20000,
    CRAWL_DEPTH_MAX = 16
};

enum crawl_outcome {
    CRAWL_NOT_FOUND,
    CRAWL_FOUND,
    CRAWL_CUT_SHORT /* not found, but a limit left some of it unseen */
};

/* Offers each regular file, the shallowest first, until `is_wanted` takes one. */
enum crawl_outcome debug_crawl(const char *directory,
                               bool (*is_wanted)(const char *path, void *argument), void *argument);
