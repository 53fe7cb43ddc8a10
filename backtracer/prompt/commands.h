/* The commands of the prompt. They read the target's memory, and never change it. */
#pragma once

#include "backtracer/base/memory_budget.h"
#include "backtracer/inspect/inspection.h"
#include "backtracer/prompt/terminal.h"
#include "backtracer/report/view.h"
#include "protocol/options.h"

enum {
    WORDS_MAX = 4 /* a command, two arguments, and one too many */
};

struct session {
    struct terminal terminal;
    struct inspection *inspection;
    struct report *report; /* the inspection's */
    struct memory_budget memory;
    struct address_table has_variables; /* by the index of a thread */
    struct options options;             /* as `set` has left them */
    size_t selected;                    /* an index into the report's threads */
    struct view view;                   /* by those options */
    struct buffer line;
    char *words[WORDS_MAX]; /* of that line */
    struct buffer reply;
    bool is_over;
};

/* A step for guard_run(). Takes `line` apart, and appends to `reply`. */
void commands_run(void *session);
