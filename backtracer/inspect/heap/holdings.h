/*
 * Holdings: reachable objects, grouped by the steps that lead to them from a root, such as
 * server, Server.cache, Cache.entries[...]. That path outlasts a buffer that moves, a thread
 * and the process. An object counts once, along its shortest path, and for each step on it.
 */
#pragma once

#include "backtracer/inspect/heap/reach.h"
#include "backtracer/report/accounts/census.h"

/* The caller frees the rows. Their names are in `names`. */
struct census_table holdings_find(const struct heap *heap, const struct reach *reach,
                                  struct arena *names);
