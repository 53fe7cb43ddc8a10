/*
 * A target: a process that holds still, reduced to its memory, mappings, threads and files. Only
 * an implementation of `struct target_ops` knows how the process is reached.
 *
 * Nothing that a target gives is trusted. The process has crashed, and may be hostile. What is not
 * known is zero.
 */
#pragma once

#include "backtracer/base/page_cache.h"
#include "backtracer/target/memory/memory_map.h"
#include "backtracer/target/threads.h"

enum event_kind {
    EVENT_CRASH,
    EVENT_DUMP,
    EVENT_STALL,
    EVENT_HEAP,
    EVENT_ADDRESSES, /* the program wants names for those in `subject`. No thread is stopped */
    EVENT_JOURNAL,   /* or the journal there printed. Likewise */
    EVENT_UNKNOWN,   /* a later hook's */
};

enum {
    SIGNAL_CODE_UNKNOWN = -128 /* in place of the si_code of a signal that nobody saw arrive */
};

/* Why the process is being looked at. */
struct event {
    enum event_kind kind;
    struct signal_info signal; /* the last one, of a crash */
    int32_t tid;               /* that took the signal, or is making the report */
    bool is_by_call;           /* that thread is inside a call to our API */
    int32_t selected_tid;      /* the thread that stalled, or the only one that is wanted */
    struct span subject;
    /* Only a supervisor knows these. */
    int exit_status;       /* of a process that no signal ended. Its stacks may yet show a crash */
    bool is_out_of_memory; /* the SIGKILL was the OOM killer's */
    int64_t monotonic_ns;  /* the deadline counts from here */
    int64_t realtime_ns;
};

/* Where a hook keeps things in the process's memory. hook_data.h and its like read them. */
struct hook_data {
    uint64_t code; /* any address in the hook */
    struct span options, start_directory, environment;
    uint64_t annotations, journal_slabs;
    uint64_t thread_facts_offset;
    bool refuses_dumps;
    bool options_were_too_long;
    int daemon_error, output_error; /* errnos, of trying `socket` and `output-to` */
};

struct target;

struct target_ops {
    memory_reader *read; /* its source is the target */
    /* Returns 0, or an errno for why the map is empty or cut short. */
    int (*read_map)(struct target *target, struct memory_map *map);
    /* Appends the threads that were stopped, in any order. */
    void (*list_threads)(struct target *target, struct threads *threads);
    /* Opens a path as the process sees it, for reading. Returns the descriptor, or -errno. */
    int (*open)(struct target *target, const char *path);
    /*
     * May be NULL. Moves `*address` past memory that is all zeros or absent, and returns the end of
     * what follows. Neither goes past `limit`.
     */
    uint64_t (*find_data)(struct target *target, uint64_t *address, uint64_t limit);
    /*
     * May be NULL. Returns a file that has the memory at its addresses and is quicker than `read`,
     * or -1. It stays the target's. It ignores protections, so it is for readable mappings only.
     */
    int (*memory_file)(struct target *target);
};

struct target {
    const struct target_ops *ops;
    struct event event;
    int32_t pid;
    char name[THREAD_NAME_SIZE];
    char hostname[72];
    uint64_t program_headers, vdso, executable_name; /* as in the auxiliary vector */
    struct hook_data hook;

    bool has_missed_threads;   /* that did not stop when told to */
    bool has_sleeping_threads; /* that were left in a call which a stop would disturb */
    bool has_unlisted_threads; /* only those from pthread_create are known */

    bool is_core;     /* it may lack memory and files that the process had, and says so itself */
    bool is_foreign;  /* it has other rights than we do, so no path that it names is ours to open */
    const char *root; /* where we find its root directory, if that is not ours */
    const char *proc_directory; /* see procfs.h. NULL unless the process is alive */
    size_t cache_limit;         /* bytes for a cache of its memory; 0 for the usual size */
};

/* Reads any amount, with no cache. */
bool target_read(struct target *target, uint64_t address, void *into, size_t size);
