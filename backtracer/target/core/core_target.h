/*
 * A target that is a core file: the kernel's, a debugger's or our own. One that a fatal signal
 * caused is a crash, and any other a dump. The process may have run on another machine, so nothing
 * is taken from this one but files that match by build ID.
 */
#pragma once

#include "backtracer/target/core/core_images.h"

struct core_target {
    struct target target;
    struct core_file file;
    struct core_images images;
    uint64_t program_break;
    const char *heap_obstacle; /* why its heap cannot be read, or NULL */
};

/*
 * `fd` stays the caller's, and must be able to seek. `written_ns` is the time of the event if the
 * core does not have it, or 0. Whatever the result, it must not move, and is to be deinitialised.
 */
bool core_target_init(struct core_target *core, int fd, int64_t written_ns,
                      struct core_search search, struct buffer *problem);
void core_target_deinit(struct core_target *core);

/* Notes what the core itself lacks. */
void core_target_note_gaps(const struct core_target *core, struct notes *notes);

/* Notes what is wrong with the file of the image at `address`, if anything is. */
void core_target_note_file(struct core_target *core, uint64_t address, struct notes *notes);
