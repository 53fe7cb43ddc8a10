/*
 * A target: a stopped process, reduced to reading memory, listing threads and opening files.
 * Only an implementation of `struct target_ops` knows how the process is reached.
 *
 * Nothing that a target returns is trusted. The process has crashed, and may be hostile.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "backtracer/base/buffer.h"
#include "protocol/crash_context.h"

enum {
    TARGET_BATCH_MAX = 64,
    TARGET_THREADS_MAX = 50000
};

struct target_read {
    uint64_t address;
    size_t size; /* at most 64 KiB */
    void *into;
    bool succeeded; /* for all of it */
};

struct thread_records {
    struct wire_thread *records;
    size_t count;
    size_t capacity;
};

struct target;

struct target_ops {
    /* Up to TARGET_BATCH_MAX at once, because a round trip costs more than the bytes do. */
    void (*read)(struct target *target, struct target_read *reads, size_t count);
    /* Appends the threads that were stopped, in any order. */
    void (*list_threads)(struct target *target, struct thread_records *threads);
    /* Opens a path as the process sees it, for reading. Returns the descriptor, or -errno. */
    int (*open)(struct target *target, const char *path);
};

struct target {
    const struct target_ops *ops;
    struct crash_context context;
    const char *proc_directory; /* that of a live thread, as `open` must name it */
    bool is_foreign; /* it has other rights than we do, so no path that it names is ours to open */
    /* If set, tried first: qemu-user emulates no other. It is empty once the main thread ends. */
    const char *main_map;
    const char *root;   /* where we find its root directory, if that is not ours */
    size_t cache_limit; /* bytes for a cache of its memory; 0 for the usual size */
};

/* Opens a file under `proc_directory`, where "../TID/comm" is another thread's. */
int target_open_proc(struct target *target, const char *name);

/* Appends such a file to `text`. Returns 0 or an errno, as buffer_read() does. */
int target_read_proc(struct target *target, const char *name, struct buffer *text, size_t limit);
int target_read_map(struct target *target, struct buffer *text, size_t limit);

/* Reads any amount, with no cache. */
bool target_read(struct target *target, uint64_t address, void *into, size_t size);
