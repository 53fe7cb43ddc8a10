/*
 * What a core leaves out: the code and constants of each image, of which it has only the first
 * page. They are read from a file that has the build ID in that page. Writable data never is, since
 * a file has only its start-up values.
 */
#pragma once

#include "backtracer/base/notes.h"
#include "backtracer/target/core/core_file.h"
#include "backtracer/target/memory/image.h"

/* The ranges of one file that follow each other. It need not be an ELF file. */
struct core_image {
    const struct core_range *first, *last;
    uint64_t identity; /* stands for its inode, which a core does not have */
    bool is_program;
    bool was_examined, was_sought;
    struct image *headers; /* NULL if the core does not have them, and no file stands in */
    bool headers_are_assumed;
    int fd;
    const char *refused; /* the path of the first file that was of another build */
};

/* Where files are looked for is the command's business. */
struct core_search {
    /* Calls core_images_offer() with paths, until one is taken. `build_id` is hex, or "". */
    void (*run)(void *owner, struct core_image *image, const char *build_id);
    void *owner;
};

struct core_images {
    const struct core_file *core;
    struct core_search search;
    struct core_image *all;
    size_t count;
    struct core_image **of_range;
    struct page_cache *stored; /* of the core's own bytes */
    struct arena arena;
};

/* `core` must outlive them. */
void core_images_init(struct core_images *images, struct core_file *core,
                      struct core_search search);
void core_images_deinit(struct core_images *images);

/* Whether the file is the image's. One that the user `named` may do without a build ID. */
bool core_images_offer(struct core_images *images, struct core_image *image, const char *path,
                       bool named);

struct core_image *core_images_of(const struct core_images *images, const struct core_range *range);

/* The descriptor of its file, which stays the image's, or -1. */
int core_images_file(struct core_images *images, struct core_image *image);

/* The PF_* flags that the image asks for in a range of it, or 0 if they are not known. */
uint32_t core_images_flags(struct core_images *images, const struct core_range *range);

/* As core_file_read(). */
size_t core_images_read(struct core_images *images, uint64_t address, void *into, size_t size);

/* Says why there is no file, or why the one that was used may be wrong. */
void core_images_explain(const struct core_image *image, struct notes *notes);
