/*
 * What the threads wait for. The facts are gathered while the process holds still, and whatever can
 * wait until it runs again does: CPU times, the holders of file locks, and the words.
 */
#pragma once

#include "backtracer/inspect/inspection.h"
#include "backtracer/target/activity/file_locks.h"
#include "backtracer/target/activity/thread_call.h"

/* What a sleep on a futex is for. */
struct futex_wait {
    enum wait_kind kind;
    int32_t tid; /* that it waits for */
    bool is_timed;
    bool is_held_by_readers;
    bool may_be_refused;   /* see futex_find_refused() */
    bool may_be_semaphore; /* the memory fits, as a condition variable's or a barrier's can */
    uint64_t address;      /* of a futex of unknown kind */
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

/* The C library, whose locks are read. */
struct futex_reader {
    struct snapshot *snapshot;
    bool is_musl, is_glibc; /* neither, in a static program */
    long glibc_minor;
};

void futex_reader_init(struct futex_reader *reader, struct snapshot *snapshot);

/* The call is futex(2) or pause(2). */
struct futex_wait futex_identify(const struct futex_reader *reader,
                                 const struct sleeping_call *call);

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
