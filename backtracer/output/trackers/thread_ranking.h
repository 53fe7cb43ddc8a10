/* Which threads to keep, where there is no room for all. */
#pragma once

#include "backtracer/report/view.h"

/*
 * The indexes of the view's threads, the most useful first: the first thread, those that hold a
 * lock, the main one, one of each stack, and then the rest. The caller frees the array.
 */
size_t *thread_ranking_of(const struct view *view);
