/*
 * An inspection: a snapshot, and the report that is being made of it. Each function here is one
 * pass, and pipeline.c has their order.
 */
#pragma once

#include "backtracer/report/report.h"
#include "backtracer/snapshot/snapshot.h"

struct inspection {
    struct snapshot *snapshot;
    struct process *process;       /* the snapshot's */
    const struct options *options; /* likewise */
    struct report *report; /* once it has threads, they are the selected ones, in their order */
    struct address_table reported_images; /* by the start of the image */
    struct script_stack *scripts;         /* for each thread, if a runtime was found */
    struct waits *waits;                  /* of a live process, between their passes */
    const char *failure;                  /* a pass sets it to say why there can be no report */
};

/* What the target says outright: the process, the moment and the signal. */
void inspect_event(struct inspection *inspection);
void inspect_signal(struct inspection *inspection);

/* Tells of the signal that the program's handler was running for, unless it has been found
 * innocent. */
void inspect_first_signal(struct inspection *inspection);
void inspect_forget_first_signal(struct inspection *inspection);

/* Turns machine frames into the report's, with no names yet. */
void inspect_threads(struct inspection *inspection);
void inspect_addresses(struct inspection *inspection);
void inspect_generated_code(struct inspection *inspection);
void inspect_images(struct inspection *inspection);

/* What the program has recorded through our API. */
void inspect_annotations(struct inspection *inspection);
void inspect_journals(struct inspection *inspection);

/* What threads are blocked on, and their deadlocks. The last two are for a dump or a stall. */
void inspect_waits(struct inspection *inspection);
void inspect_waits_released(struct inspection *inspection);
void inspect_waits_named(struct inspection *inspection);

/* Adds the registers that may be shown, and what those point to. */
void inspect_registers(struct inspection *inspection);

/* Finds what to ask the symbols stage about a fault, so it comes before that begins. */
void inspect_operand(struct inspection *inspection);

/* Sets the cause. The crashed thread should have its names by now. */
void inspect_cause(struct inspection *inspection);
void inspect_kill(struct inspection *inspection); /* in its place, after a SIGKILL */

/* For the passes: adds the next frame of a stack that the process captured itself. */
void sites_push_captured(struct inspection *inspection, struct stack *stack, uint64_t address);

/* If threads are to be selected by name, asks the runtimes what they call each. */
void inspect_script_names(struct inspection *inspection);

/* Reads script frames. They join a stack once its native frames have their names. */
void inspect_scripts(struct inspection *inspection);
void inspect_merge_first_scripts(struct inspection *inspection);
void inspect_merge_scripts(struct inspection *inspection);
