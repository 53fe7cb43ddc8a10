/* The report of a process that we hold with ptrace, with our options and a few of its hook's. */
#pragma once

#include "backtracer/cli/dump/inquiry.h"
#include "backtracer/target/ptrace/ptrace_target.h"

/* Makes and shows it, or else adds to `problem`. False if it is better to read the heap again. */
bool tracing_report(struct inquiry *inquiry, struct ptrace_target *traced, struct buffer *problem);
