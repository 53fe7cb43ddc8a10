/*
 * What a runtime's reader works with. It finds each thread's script frames in the process's memory,
 * and says which machine frame runs each. It reads names of code, never values, and where it is not
 * sure it adds nothing.
 */
#pragma once

#include "backtracer/inspect/inspection.h"

enum {
    SCRIPT_FRAMES_MAX = 100000, /* of one thread */
    SCRIPT_TEXT_MAX = 1024,     /* a longer name or path is cut */
};

#define SCRIPT_UNPAIRED SIZE_MAX

struct script_frame {
    size_t machine; /* the index of the machine frame that runs it, or SCRIPT_UNPAIRED */
    const char *function, *file;   /* in the report's arena. Either may be NULL */
    uint32_t line, column;         /* 0 if unknown */
    bool inlined;                  /* by a JIT, into the next one */
    enum script_language language; /* script_add_frame() sets it */
    bool is_builtin;               /* the file and line are its caller's */
};

/* Of one thread, innermost first. They wait here until its native frames have their names. */
struct script_stack {
    struct script_frame *frames;
    size_t count, capacity;
};

struct script_reading {
    struct inspection *inspection;
    struct image *image; /* the runtime's */
    enum script_language language;
    bool wants_only_names; /* of the threads, which then have no stacks */
};

/* `thread` is an index into the snapshot's selected threads. False once no more may be added. */
bool script_add_frame(struct script_reading *reading, size_t thread, struct script_frame frame);

/* The machine frame whose part of the stack holds `address`, or SCRIPT_UNPAIRED. */
size_t script_frame_holding(const struct script_reading *reading, size_t thread, uint64_t address);

/* The address of one of the runtime's exports, or 0. */
uint64_t script_export(const struct script_reading *reading, const char *name);

/* `version` is for a note, as in "Python 3.7". */
void script_note_unknown(struct script_reading *reading, const char *version);
void script_note_partial(struct script_reading *reading, size_t thread, const char *why);
