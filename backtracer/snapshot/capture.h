/*
 * The capture stage: everything that needs the process. It leaves a report with the signal, the
 * threads, their stacks as bare sites, and the images that those are in.
 */
#pragma once

#include "backtracer/base/deadline.h"
#include "backtracer/report/report.h"
#include "backtracer/snapshot/unstopped.h"
#include "backtracer/target/process.h"
#include "backtracer/unwind/unwinder.h"
#include "protocol/options.h"

struct captured_thread {
    struct report_thread *reported;
    const struct wire_thread *record;   /* NULL if it did not stop */
    struct unstopped_thread *unstopped; /* in that case, if it could be found */
    struct registers registers;
};

struct capture {
    struct report *report;
    const struct options *options;
    struct deadline deadline;
    const char *selector; /* of a dump's threads: an id, a name or "main". NULL for all */
    uint64_t memory_left; /* for frames, their rendering, and symbols copied from the target */

    struct process process;
    bool has_whole_map;
    struct unwinder *unwinder;
    const struct image *hook;      /* whose frames are left out */
    struct thread_records records; /* by tid */
    struct unstopped_threads unstopped;

    /* The crash itself, which is not the last signal if the program's handler passed it on. */
    struct wire_signal signal;
    int32_t crashed_tid;
    const struct wire_handled_signal *handled; /* if such a handler was running */
    struct registers handled_registers;        /* of the code that it interrupted */
    struct captured_thread *threads;           /* in the report's order */
    size_t thread_count;
    size_t thread_capacity;
    struct address_table reported_images; /* by the start of the image */
    size_t frame_count;
    uint64_t rendered_size; /* an estimate, for the frames that will be shown */
};

/* Fills in `report`. A part that fails leaves a note, and the rest goes on. */
void capture_run(struct capture *capture, struct target *target);
void capture_deinit(struct capture *capture);

/* In place of capture_run(): just enough for capture_site(). False if even that fails. */
bool capture_open(struct capture *capture, struct target *target);

/* Empties its caches. It stays usable. */
void capture_shrink(struct capture *capture);

/* notes_attempt(&)->notes, for a step that may use the unwinder. */
void capture_attempt(struct capture *capture, const char *activity, void (*step)(void *argument),
                     void *argument);

/* The parts. */
void capture_facts(struct report *report, const struct crash_context *context);
void capture_signal(struct report *report, const struct wire_signal *signal);
void capture_records(struct capture *capture);
void capture_first_signal(struct capture *capture);
void capture_threads(struct capture *capture);
void capture_stacks(struct capture *capture);
void capture_origin(struct capture *capture, const struct captured_thread *thread);
void capture_annotations(struct capture *capture);
void capture_stall(struct capture *capture);
void capture_held_journals(struct capture *capture);
void capture_journal_at(struct capture *capture, uint64_t address);

struct wire_thread *capture_find_record(const struct capture *capture, int32_t tid);
/* The records of the stopped threads, then those of the others, and then NULL. */
const struct wire_thread *capture_record_at(const struct capture *capture, size_t index);
void capture_registers(const struct wire_thread *record, struct registers *registers);
struct unwinder *capture_unwinder(struct capture *capture);

/* The site for a code address, added to the report with its image if it is new. */
struct site *capture_site(struct capture *capture, uint64_t address, enum site_kind kind);
struct report_image *capture_image(struct capture *capture, struct image *image);

/* Adds the next frame of a stack that the process captured itself. */
void capture_push_address(struct capture *capture, struct stack *stack, uint64_t address);
