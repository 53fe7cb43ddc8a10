/* `supervise`: stays as the program's parent and tracer, and ends as the program does. */
#pragma once

#include "protocol/options.h"

struct supervised {
    const char *name;
    const char *obstacle; /* why it is better not traced, or NULL */
    /* Both run in the child: the first before the tracing begins. The second returns a status. */
    void (*prepare)(void *argument);
    int (*execute)(void *argument);
    void *argument;
};

/* Returns only if no child can be started, and has then complained. */
void supervisor_run(const struct options *options, const struct supervised *program);
