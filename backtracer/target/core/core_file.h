/*
 * An ELF core file, as it describes itself: segments of memory, threads, and the files that were
 * mapped. Nothing in it is trusted, and it may have been cut short anywhere after its first thread.
 */
#pragma once

#include <elf.h>

#include "backtracer/base/buffer.h"
#include "backtracer/target/core_notes.h"
#include "backtracer/target/target.h"

struct core_segment {
    uint64_t start, end;
    uint64_t offset;
    uint64_t stored_end; /* the core has the bytes from `start` to here */
    uint32_t flags;      /* PF_* */
    bool has_no_bytes;   /* even in the whole core. In one of our own, it is then all zeros */
};

/* A part of a file that was mapped. */
struct core_range {
    uint64_t start, end;
    uint64_t offset;
    const char *path;
    bool deleted;
};

struct core_file {
    int fd; /* stays the caller's */
    uint64_t size;
    uint64_t whole_size; /* more than `size` if it was cut */

    /* Both are sorted, and have no overlaps. */
    struct core_segment *segments;
    size_t segment_count;
    struct core_range *ranges;
    size_t range_count;

    struct threads threads; /* in the file's order, which has the one with the signal first */
    struct signal_info signal;
    bool is_from_debugger;
    int32_t pid;
    char name[THREAD_NAME_SIZE];
    uint64_t program_headers, vdso, executable_name, entry; /* as in the auxiliary vector */

    /* Only a core of our own has these. */
    const char *map_text;
    const char *hostname;
    int64_t realtime_ns;
    struct core_thread_name *thread_names;
    size_t thread_name_count;

    struct arena arena;
};

/* Whether a file that starts so is a core that we can read. If not, `problem` says why. */
bool core_file_check_header(const void *bytes, size_t size, struct buffer *problem);

/* `fd` must be able to seek. It is to be deinitialised whatever the result. */
bool core_file_init(struct core_file *core, int fd, struct buffer *problem);
void core_file_deinit(struct core_file *core);

/* The first that ends after `address`, or NULL. */
const struct core_segment *core_file_next_segment(const struct core_file *core, uint64_t address);
const struct core_range *core_file_next_range(const struct core_file *core, uint64_t address);

/* Returns how many bytes the core has from `address` on, up to `size`. */
size_t core_file_read(const struct core_file *core, uint64_t address, void *into, size_t size);

/* Whether it has all of them. */
bool core_file_holds(const struct core_file *core, uint64_t start, uint64_t end);

/* See `find_data` in struct target_ops. */
uint64_t core_file_find_data(const struct core_file *core, uint64_t *address, uint64_t limit);

/* A part of core_file_init(). Takes the notes of one PT_NOTE segment. */
void core_file_take_notes(struct core_file *core, const char *bytes, size_t size);
