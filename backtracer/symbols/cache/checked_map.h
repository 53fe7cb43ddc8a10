/*
 * The contents of a cache entry, of which no byte can be read before its block has matched its
 * checksum.
 *
 * Inflating and checking a whole entry would take longer than the lookup, and libelf and libdw do
 * not say where they are about to read. So the contents are mapped inaccessible, and the first
 * touch of a block faults: the handler opens the block, or abandons the guarded step (see guard.h).
 *
 * The packed part becomes private memory, which may be written. The plain part is the mapped file.
 * Maps are touched on the main thread only.
 */
#pragma once

#include "backtracer/symbols/cache/cache_format.h"

struct checked_map;

/* The size of the file that holds `size` bytes of contents. UINT64_MAX if there can be none. */
uint64_t checked_map_file_size(uint64_t size, struct cache_packing packing);

/* The file must have that size. NULL, with errno set, if it cannot be mapped. `fd` is not kept. */
struct checked_map *checked_map_open(int fd, uint64_t size, struct cache_packing packing);

/* These two take NULL too. It is damaged if a step was abandoned because of a block in it. */
void checked_map_close(struct checked_map *map);
bool checked_map_is_damaged(const struct checked_map *map);

struct reader checked_map_contents(const struct checked_map *map);

/* Opens every block, so that no later read can abandon a step. */
void checked_map_open_all(struct checked_map *map);
