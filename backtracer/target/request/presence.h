/*
 * Whether a process has a hook that will answer, judged from /proc alone: one that has none is
 * never signalled.
 */
#pragma once

#include "backtracer/target/proc/tasks.h"

enum presence {
    PRESENCE_NONE,     /* there is no hook, or it is out of reach */
    PRESENCE_SEEN,     /* the hook is mapped, and listens */
    PRESENCE_INFERRED, /* we may not read the map, but the hook's signals are caught */
};

/* Reads `tasks` anew. For PRESENCE_NONE, `problem` says what stands in the way. */
enum presence presence_of(pid_t pid, struct tasks *tasks, struct buffer *problem);

/* What rules out a trace too: there is no such process, or its options forbid dumps. */
bool presence_rules_out_dump(pid_t pid, struct buffer *problem);

#define PRESENCE_TURNED_OFF "its hook answers nobody: it was started with dump=no or enable=no"
