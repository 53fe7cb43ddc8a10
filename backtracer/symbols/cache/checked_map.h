/*
 * A mapped file of which no byte can be read before its block has matched its checksum.
 *
 * Checking a whole cache entry would take longer than the lookup, and libelf and libdw do not say
 * where they are about to read. So the file is mapped inaccessible, and the first touch of a block
 * faults: the handler checks the block and opens it, or abandons the guarded step (see guard.h).
 *
 * The file is its contents, then a little-endian CRC-32 for each block of them. A process has at
 * most one such map at a time, and touches it on the main thread only.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Appends the checksums to the `size` bytes that `fd` holds. Returns 0 or an errno. */
int checked_map_seal(int fd, uint64_t size);

/* The size of a sealed file that has `size` bytes of contents. */
uint64_t checked_map_sealed_size(uint64_t size);

/* Maps the contents of a sealed file. NULL, with errno set, if it cannot. `fd` is not kept. */
uint8_t *checked_map_open(int fd, uint64_t size);

/* Unmaps the file, if there is one. False if a step was abandoned because of a block in it. */
bool checked_map_close(void);
