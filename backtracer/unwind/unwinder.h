/*
 * Walks a stack from frame to caller, by the most trustworthy way that covers each frame. It ends
 * where it can no longer vouch for the next frame, and says why.
 */
#pragma once

#include "backtracer/arch/fault.h"
#include "backtracer/arch/frame.h"
#include "backtracer/arch/registers.h"
#include "backtracer/target/process.h"
#include "backtracer/unwind/file_cfi.h"
#include "protocol/options.h"

struct unwind_cursor {
    struct registers registers;
    enum site_kind kind;
    enum frame_trust trust;
    bool is_signal_return;
    bool follows_gap;          /* frames that could not be found lie before it */
    bool may_be_stale;         /* an unconfirmed scan led here */
    bool lacks_frame_pointer;  /* the walk began without it, and no frame so far has saved it */
    struct signal_info signal; /* that interrupted the latest frame which one did: see arch.h */
    int stack_switches;
    uint64_t switched_to;        /* the stack pointer after the latest */
    const struct thread *thread; /* if the caller sets it, a fiber's end is told from damage */
    bool is_on_other_stack;      /* than its callee, although the two may share a mapping */
    uint64_t go_callback; /* the latest call from C into Go that was passed: its sp in C's stack */
};

struct unwinder;

struct unwinder *unwinder_create(struct process *process, enum option_unwind mode);
void unwinder_destroy(struct unwinder *unwinder);

void unwinder_use_debug_frames(struct unwinder *unwinder, struct debug_frame_source source);

void unwinder_start(struct unwinder *unwinder, const struct registers *registers,
                    struct unwind_cursor *cursor);

/* Moves the cursor to the caller, or leaves it where it is. */
enum step_result unwinder_step(struct unwinder *unwinder, struct unwind_cursor *cursor);
