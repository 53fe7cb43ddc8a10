/*
 * Notes: what is missing from a report, or doubtful in it, and why. Code acts on a note's fields;
 * its text is only ever shown. Zeroed notes are empty and ready.
 */
#pragma once

#include <stdbool.h>

#include "backtracer/base/arena.h"

enum note_code {
    NOTE_ALSO_CRASHED,
    NOTE_BAD_OPTION,
    NOTE_CACHE_IGNORED,
    NOTE_CORE_PARTIAL,
    NOTE_DEADLINE,
    NOTE_DEADLOCK,
    NOTE_DEBUG_FILE_MISMATCH,
    NOTE_DEBUG_FILE_UNREADABLE,
    NOTE_DEBUG_INFO_CORRUPT,
    NOTE_DEBUG_INFO_LIMIT,
    NOTE_DEBUG_INFO_MISSING,
    NOTE_DEBUGINFOD,
    NOTE_EXCEPTION_MESSAGE,
    NOTE_FILE_CHANGED,
    NOTE_FILE_MISSING,
    NOTE_HEAP_CORRUPT,
    NOTE_HEAP_INCOMPARABLE,
    NOTE_HEAP_PARTIAL,
    NOTE_HEAP_UNKNOWN,
    NOTE_KEEP_FAILED,
    NOTE_LIMIT,
    NOTE_MEMORY,
    NOTE_NO_BACKTRACER,
    NOTE_NO_DAEMON,
    NOTE_NO_PROC,
    NOTE_NO_SYMBOLS,
    NOTE_NO_UNWIND_INFO,
    NOTE_OUTPUT_FAILED,
    NOTE_PROGRAM_HANDLER,
    NOTE_RECORDS_UNREADABLE,
    NOTE_SCRIPTS_PARTIAL,
    NOTE_SCRIPTS_UNKNOWN,
    NOTE_SCRIPTS_UNPAIRED,
    NOTE_STACK_CORRUPT,
    NOTE_STEP_FAILED,
    NOTE_SYMBOLS_CRASHED,
    NOTE_SYMBOLS_DEADLINE,
    NOTE_SYMBOLS_MEMORY,
    NOTE_SYMBOLS_NO_WORKER,
    NOTE_THREAD_ASLEEP,
    NOTE_THREAD_NOT_STOPPED,
    NOTE_THROW_SITE_GONE,
    NOTE_WITHHELD,
    NOTE_UNKNOWN, /* of a later release */
};

enum {
    NOTES_MAX = 64
};

struct note {
    enum note_code code;
    const char *text;
    const char *image;   /* the path of the one that it is about, if it is about one */
    struct json *stored; /* if it was read back */
};

enum note_trait {
    TRAIT_SYMBOLS = 1, /* it is outdated once its image has lines */
    TRAIT_HEAP = 2,
    TRAIT_INCOMPLETE = 4, /* it says why a report is incomplete */
};

struct notes {
    struct note all[NOTES_MAX];
    size_t count;
    bool incomplete; /* something that was asked for is missing */
    struct arena arena;
};

/* As docs/report-format.md spells them. */
extern const char *const note_code_names[NOTE_UNKNOWN + 1];

bool note_has_trait(const struct note *note, enum note_trait trait);

void notes_deinit(struct notes *notes);

/*
 * A repeated note is dropped, and so is one past the eighth of its code: a thousand threads with
 * the same trouble should not bury the rest.
 */
PRINTF_LIKE(3) void notes_add(struct notes *notes, enum note_code code, const char *format, ...);

PRINTF_LIKE(4)
void notes_add_about(struct notes *notes, enum note_code code, const char *image,
                     const char *format, ...);

/*
 * Runs a step whose failure becomes a note. `activity` reads as "listing the threads". False if
 * the step was abandoned: see guard.h for what that leaves behind.
 */
bool notes_attempt(struct notes *notes, const char *activity, void (*step)(void *argument),
                   void *argument);
