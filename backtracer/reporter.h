/* Makes the report that a hook has asked for, with the hook's options, and takes it to its places.
 */
#pragma once

#include "backtracer/output/destinations/delivery.h"
#include "backtracer/pipeline.h"

struct reporter {
    struct hook_target *hook;
    struct pipeline pipeline;
    struct delivery delivery;
    int held_sinks[SINK_COUNT]; /* of a live process, whose hook will not be there to ask */
};

/*
 * Blocks most signals: one meant for the program's process group must not cut the report short.
 * SIGALRM is the deadline.
 */
void reporter_reset_signals(void);

/* False if no report could be made, in which case the hook says so itself. */
bool reporter_serve(struct hook_target *hook);

/* Its steps, for the daemon. Whether or not the options could be read, the deinit must follow. */
bool reporter_init(struct reporter *reporter, struct hook_target *hook);
void reporter_deinit(struct reporter *reporter);
/* Sets the deadlines and readies the delivery, once the options are final. */
void reporter_prepare(struct reporter *reporter);
/* False if it could not be made. `delivery.error` says whether it arrived. */
bool reporter_deliver(struct reporter *reporter);
/* After a crash's report has arrived: its core and its minidump. */
void reporter_write_memory_files(struct reporter *reporter);

/* In place of the last three, for `inquest dump`. */
bool reporter_answer(struct reporter *reporter);
