/*
 * All the work on one image: find its files, then read each source in turn, the cheapest
 * first, so that a failure costs only what was still to come.
 */
#pragma once

#include "backtracer/symbols/cache/cache_entry.h"
#include "backtracer/symbols/elf/address_list.h"
#include "backtracer/symbols/pool/symbolizer.h"
#include "backtracer/symbols/results.h"

struct image_lookup {
    struct report_image image;
    struct address_list addresses;
    const struct call_node *asked;   /* those of this list that are wanted */
    const struct question *question; /* may be NULL */
    const struct symbol_settings *settings;
    struct deadline download_deadline;
    struct cache_entry cached;
    bool ignores_cache; /* its entry has turned out to be corrupt */
    bool wants_lines;   /* only in a worker: what the DWARF takes is released by exiting */
    struct results results;
};

/* Runs under a guard of its own, and ends the results with how it went. */
void image_lookup_run(struct image_lookup *lookup);
