/* The commands of the prompt. They read the report and the target's memory, and change neither. */
#pragma once

#include "backtracer/prompt/terminal.h"
#include "backtracer/report/report.h"
#include "protocol/options.h"

struct session {
    struct terminal terminal;
    struct report *report;
    struct options options; /* as `set` has left them */
    size_t selected;        /* an index into the report's threads */
    struct buffer line;
    struct buffer reply;
    bool is_over;
};

/* Takes `line` apart, and appends to `reply`. */
void commands_run(struct session *session);
