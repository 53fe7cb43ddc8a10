/*
 * The target's address space, as the later stages see it: cached memory, mappings and images.
 *
 * Images are found when an address first asks for them, so that a process with a thousand
 * libraries costs no more than its stacks touch.
 */
#pragma once

#include "backtracer/target/image_file.h"
#include "backtracer/target/memory/image.h"
#include "backtracer/target/target.h"

enum {
    PROCESS_IMAGES_MAX = 4096
};

struct process {
    struct target *target;
    struct page_cache *memory;
    struct memory_map map;
    int map_error; /* why the map is empty or cut short, as an errno */

    struct image **images;
    size_t image_count;
    size_t image_capacity;
    struct image *last_found;
    bool link_map_walked;
    uint64_t not_remapped;  /* the start of the last mapping that was found to be no image's */
    uint64_t refused_image; /* the start of one that has too many segments, or 0 */

    /* While `logs_reads`, the pages that are fetched and that no file could give again, in order.
     */
    bool logs_reads;
    uint64_t *read_pages;
    size_t read_page_count, read_page_capacity;

    struct arena arena;
};

void process_init(struct process *process, struct target *target);
void process_deinit(struct process *process);

/* Gives back what the cache of its memory has taken up. */
void process_empty_cache(struct process *process);

/* The image that has a segment at `address`, or NULL. */
struct image *process_image_at(struct process *process, uint64_t address);

/* The main executable, even one that was run through ld.so. NULL if its headers are gone. */
struct image *process_program(struct process *process);

/* The C library, of glibc or of musl, if it is an image of its own. Not dlmopen()'s copy. */
struct image *process_libc(struct process *process);

/* Completes `images`. */
void process_find_all_images(struct process *process);

/* Where there is no map, only images count. */
bool process_is_executable(struct process *process, uint64_t address);
