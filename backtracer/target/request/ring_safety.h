/* Whether a seccomp filter would kill a process for answering a ring, or us for ringing. */
#pragma once

#include "backtracer/target/proc/tasks.h"

/* If we cannot tell that it is safe, `problem` says why, and what to do. */
bool ring_is_safe(const struct tasks *tasks, struct buffer *problem);
