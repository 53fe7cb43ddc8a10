/*
 * A file that appears in a directory whole or not at all. It is written with no name, and so goes
 * with a writer that is killed. Where the file system cannot do that, it has a hidden name
 * meanwhile, and a later writer removes one that was abandoned.
 */
#pragma once

#include <stdbool.h>

#include "backtracer/base/deadline.h"
#include "backtracer/target/target.h"

struct whole_file {
    int directory, fd; /* -1 until they are open. `fd` stays so if there is no O_TMPFILE */
    char hidden_name[64];
};

/* Each returns 0 or an errno. */
int whole_file_begin(struct whole_file *file, uint64_t size);
int whole_file_write(struct whole_file *file, const void *bytes, size_t size, uint64_t offset,
                     struct deadline deadline);
/* It is named as the target's report would be. */
int whole_file_commit(struct whole_file *file, const struct target *target, const char *extension);

/* Closes both, and leaves nothing of a file that was not committed. */
void whole_file_close(struct whole_file *file);
