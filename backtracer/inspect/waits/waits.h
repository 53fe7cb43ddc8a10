/*
 * What the threads wait for. The facts are gathered while the process holds still, and whatever can
 * wait until it runs again does: CPU times, the holders of file locks, and the words.
 */
#pragma once

#include "backtracer/inspect/inspection.h"
#include "backtracer/target/activity/file_locks.h"
#include "backtracer/target/activity/thread_call.h"

enum {
    LIBC_FRAMES_SIZE_MAX = 1024 /* of a thread that sleeps in a lock's function */
};

/* What a sleep on a futex is for. */
struct futex_wait {
    enum wait_kind kind;
    int32_t tid; /* that it waits for */
    bool is_timed;
    bool is_held_by_readers;
    bool may_be_refused;   /* see futex_find_refused() */
    bool may_be_semaphore; /* the memory fits, as a condition variable's or a barrier's can */
    uint64_t address;      /* of the futex */
};

/* For a thread of the report. */
struct unfinished_wait {
    bool is_on_unknown_futex, may_be_semaphore;
    struct lock_request *request;
};

struct waits {
    struct task_files files;
    struct descriptors descriptors;
    struct unfinished_wait *unfinished;
    size_t children_sought;
};

/* The caller sets the first two, and zeroes the rest. */
struct futex_reader {
    struct snapshot *snapshot;
    bool is_thorough;
    bool has_seen_inheriting;
    bool knows_libc;
    bool is_musl, is_glibc; /* neither, in a static program */
    long glibc_minor;
};

/* Before glibc 2.34, libpthread counts. */
bool futex_is_in_libc(const char *image_path);

/* The call is futex(2) or pause(2). */
struct futex_wait futex_identify(struct futex_reader *reader, const struct sleeping_call *call);

/* Of the priority-inheriting mutex that a pointer is into, or 0. */
int32_t futex_inheriting_holder(const struct futex_reader *reader, uint64_t pointer);

/*
 * The kernel refuses a wait for a priority-inheriting mutex that could never end, and libc then
 * sleeps on nothing. This finds the mutex. `waits` go with the snapshot's threads.
 */
void futex_find_refused(const struct futex_reader *reader, struct futex_wait *waits, size_t index);

/* Fills in what a call other than futex(2) is on. */
void calls_describe(struct inspection *inspection, size_t reported_index,
                    const struct interrupted_call *found);

/* Each circle of endless waits becomes the cause, or a note. */
void deadlocks_report(struct inspection *inspection, const struct futex_wait *waits);

/* The index of the thread that this wait will never end without, or SIZE_MAX. */
size_t deadlocks_blocker(const struct threads *threads, const struct futex_wait *wait);
