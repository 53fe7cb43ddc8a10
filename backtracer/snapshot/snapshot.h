/*
 * A snapshot: what was there, in terms that hold for any target. It has the address space, the
 * threads, and the stacks of those that were asked for as machine frames. It names nothing.
 */
#pragma once

#include "backtracer/base/deadline.h"
#include "backtracer/base/notes.h"
#include "backtracer/snapshot/frames.h"
#include "protocol/options.h"

struct snapshot_thread {
    struct thread *thread;
    bool crashed;
    struct machine_stack stack;
    struct machine_stack origin; /* the call that created it, and perhaps a few of its callers */
};

/* A signal that went to the program's own handler, and the code that it interrupted. */
struct first_signal {
    struct signal_info signal;
    struct registers registers;
};

struct snapshot {
    /* Set by the caller, who zeroes the rest. */
    struct notes *notes;
    const struct options *options; /* all that any output will show */
    const char *selector;          /* of a dump's threads: an id, a name or "main". NULL for all */
    struct deadline deadline;
    uint64_t memory_left;   /* for frames, their rendering, and symbols copied from the target */
    struct process process; /* only its `target` */
    /* May be NULL. See struct debug_frame_source. */
    void (*load_debug_frame)(void *snapshot, struct image *image, struct buffer *section);

    bool has_whole_map;
    const struct image *hook; /* whose frames are left out */
    struct unwinder *unwinder;
    struct threads threads;
    struct thread unlisted; /* stands for a crashed or stalled thread that is not among them */
    /* For each of `threads`, if a runtime was asked for the selector's sake. */
    const char **script_names;

    /* The crash itself, which is not the last signal if the program's handler passed it on. */
    struct signal_info signal;
    int32_t crashed_tid;
    struct first_signal first; /* zero unless such a handler was running */

    struct snapshot_thread *selected; /* the one that matters most, then the others by id */
    size_t selected_count, selected_capacity;
    struct frame_store frames;
    uint64_t rendered_size; /* an estimate, for the frames that will be shown */
    uint64_t root_depth;    /* from a thread pointer down to its outermost frame, as last seen */
    uint64_t plain_origin;  /* the latest call that created a thread and is in no wrapper */
};

/* The steps of taking one, in their order. Each may be abandoned, and the rest goes on. */
void snapshot_list_stopped(struct snapshot *snapshot);
void snapshot_open(struct snapshot *snapshot);
void snapshot_find_first_signal(struct snapshot *snapshot);
void snapshot_find_go_crash(struct snapshot *snapshot);
void snapshot_list_sleepers(struct snapshot *snapshot);
void snapshot_select(struct snapshot *snapshot);
void snapshot_unwind(struct snapshot *snapshot);

/* False if there is no selector, or if it is a thread's id. */
bool snapshot_selects_by_name(const struct snapshot *snapshot);

void snapshot_deinit(struct snapshot *snapshot);

/* Before workers are forked, so that they inherit little of it. It stays usable, but must not grow.
 */
void snapshot_shrink(struct snapshot *snapshot);

/* notes_attempt(), for a step that may use the unwinder. */
bool snapshot_attempt(struct snapshot *snapshot, const char *activity, void (*step)(void *argument),
                      void *argument);
struct unwinder *snapshot_unwinder(struct snapshot *snapshot);

/* Zero unless the thread is in, or has just left, the program's handler for a fatal signal. */
struct first_signal snapshot_first_signal_in(struct snapshot *snapshot,
                                             const struct thread *thread);

/* As against a trap or a signal that was sent, which healthy programs handle all day. */
bool first_signal_is_fault(const struct signal_info *signal);

/* Those of the crashed thread when the crash's first signal came. */
const struct registers *snapshot_fault_registers(const struct snapshot *snapshot);

/* The index of its machine frame at that moment. */
size_t snapshot_fault_frame(const struct snapshot *snapshot);

/* A part of snapshot_unwind(). */
void snapshot_unwind_origin(struct snapshot *snapshot, struct snapshot_thread *selected);
