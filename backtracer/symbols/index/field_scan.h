/*
 * Finds the fields of .debug_info that are worth writing as differences (see delta_filter.h).
 *
 * libdw takes several times as long to visit every attribute. Nothing but the size of an entry
 * depends on this scan, so it just leaves a unit at the first thing that it does not understand.
 */
#pragma once

#include "backtracer/symbols/cache/delta_filter.h"

struct field_scan;

struct field_scan *field_scan_create(struct reader info, struct reader abbreviations);
void field_scan_destroy(struct field_scan *scan);

/*
 * Lists the fields that lie wholly in the `size` bytes at `start`, and returns their number.
 * Blocks are asked for in ascending order. They may lie outside the section.
 */
size_t field_scan_block(struct field_scan *scan, const uint8_t *start, size_t size,
                        struct delta_field *fields);
