/* Whether a seccomp filter would kill a process for answering a request, or us for making it. */
#pragma once

#include "backtracer/target/proc/tasks.h"

/* If we cannot tell that it is safe, `problem` says why, and what to do. */
bool request_is_safe(const struct tasks *tasks, bool is_kin, struct buffer *problem);
