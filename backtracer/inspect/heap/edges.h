/* Finds the pointers in memory. Nodes get their edges one after another, in the order of their
 * numbers. */
#pragma once

#include "backtracer/inspect/heap/graph/graph.h"

/* Also gives each object the C++ type that its first word shows. */
void edges_scan_objects(struct heap *heap);

/* The edges that are added from now on are those of `node`. */
void edges_begin_node(struct heap *heap, size_t node);

/* Adds an edge if `value` points into an object. */
void edges_consider(struct heap *heap, uint64_t value, uint64_t word);

/* Drops the edges from `first` on whose targets are not wanted. */
void edges_filter(struct heap *heap, size_t first,
                  bool (*is_wanted)(const struct heap *heap, uint32_t object));

/* Considers each word from `start` to `end`, numbered from `base`. False if we must stop. */
bool edges_scan_range(struct heap *heap, uint64_t base, uint64_t start, uint64_t end,
                      bool is_anonymous);
