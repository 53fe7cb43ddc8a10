/* One report from a core file, for `inquest core` and `inquest heap --core`. */
#pragma once

#include "backtracer/pipeline.h"
#include "backtracer/target/core/core_target.h"

struct post_mortem {
    /* Set by the caller, who zeroes the rest. */
    const char *path;       /* "-" is standard input */
    const char *executable; /* or NULL */
    const char *root;       /* or NULL */

    bool is_open;
    int fd;
    const char *debug_dir;
    struct core_target core;
    struct pipeline pipeline;
    struct arena arena;
};

/* Gives `pipeline` its target and options, but not its `needs`. It must not move afterwards. */
bool post_mortem_open(struct post_mortem *examined, const struct options *options,
                      struct buffer *problem);
void post_mortem_deinit(struct post_mortem *examined);

/* As pipeline_run(). */
const char *post_mortem_run(struct post_mortem *examined);

/* For an error message. */
const char *post_mortem_name(const struct post_mortem *examined);
