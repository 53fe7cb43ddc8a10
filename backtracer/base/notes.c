#include "backtracer/base/notes.h"

#include <string.h>

#include "backtracer/base/guard.h"

enum {
    NOTES_PER_CODE = 8
};

const char *const note_code_names[] = {
    [NOTE_ALSO_CRASHED] = "also-crashed",
    [NOTE_BAD_OPTION] = "bad-option",
    [NOTE_CACHE_IGNORED] = "cache-ignored",
    [NOTE_CORE_PARTIAL] = "core-partial",
    [NOTE_DEADLINE] = "deadline",
    [NOTE_DEADLOCK] = "deadlock",
    [NOTE_DEBUG_FILE_MISMATCH] = "debug-file-mismatch",
    [NOTE_DEBUG_FILE_UNREADABLE] = "debug-file-unreadable",
    [NOTE_DEBUG_INFO_CORRUPT] = "debug-info-corrupt",
    [NOTE_DEBUG_INFO_LIMIT] = "debug-info-limit",
    [NOTE_DEBUG_INFO_MISSING] = "debug-info-missing",
    [NOTE_DEBUGINFOD] = "debuginfod",
    [NOTE_EXCEPTION_MESSAGE] = "exception-message",
    [NOTE_FILE_CHANGED] = "file-changed",
    [NOTE_FILE_MISSING] = "file-missing",
    [NOTE_HEAP_CORRUPT] = "heap-corrupt",
    [NOTE_HEAP_INCOMPARABLE] = "heap-incomparable",
    [NOTE_HEAP_PARTIAL] = "heap-partial",
    [NOTE_HEAP_UNKNOWN] = "heap-unknown",
    [NOTE_KEEP_FAILED] = "keep-failed",
    [NOTE_LIMIT] = "limit",
    [NOTE_MEMORY] = "memory",
    [NOTE_NO_BACKTRACER] = "no-backtracer",
    [NOTE_NO_DAEMON] = "no-daemon",
    [NOTE_NO_PROC] = "no-proc",
    [NOTE_NO_SYMBOLS] = "no-symbols",
    [NOTE_NO_UNWIND_INFO] = "no-unwind-info",
    [NOTE_OUTPUT_FAILED] = "output-failed",
    [NOTE_PROGRAM_HANDLER] = "program-handler",
    [NOTE_RECORDS_UNREADABLE] = "records-unreadable",
    [NOTE_SCRIPTS_PARTIAL] = "scripts-partial",
    [NOTE_SCRIPTS_UNKNOWN] = "scripts-unknown",
    [NOTE_SCRIPTS_UNPAIRED] = "scripts-unpaired",
    [NOTE_STACK_CORRUPT] = "stack-corrupt",
    [NOTE_STEP_FAILED] = "step-failed",
    [NOTE_SYMBOLS_CRASHED] = "symbols-crashed",
    [NOTE_SYMBOLS_DEADLINE] = "symbols-deadline",
    [NOTE_SYMBOLS_MEMORY] = "symbols-memory",
    [NOTE_SYMBOLS_NO_WORKER] = "symbols-no-worker",
    [NOTE_THREAD_ASLEEP] = "thread-asleep",
    [NOTE_THREAD_NOT_STOPPED] = "thread-not-stopped",
    [NOTE_THROW_SITE_GONE] = "throw-site-gone",
    [NOTE_WITHHELD] = "withheld",
    [NOTE_UNKNOWN] = "unknown",
};

static const unsigned char traits[NOTE_UNKNOWN + 1] = {
    [NOTE_CORE_PARTIAL] = TRAIT_INCOMPLETE,
    [NOTE_DEADLINE] = TRAIT_INCOMPLETE,
    [NOTE_DEBUG_FILE_MISMATCH] = TRAIT_SYMBOLS,
    [NOTE_DEBUG_FILE_UNREADABLE] = TRAIT_SYMBOLS,
    [NOTE_FILE_MISSING] = TRAIT_INCOMPLETE,
    [NOTE_HEAP_CORRUPT] = TRAIT_HEAP,
    [NOTE_HEAP_INCOMPARABLE] = TRAIT_HEAP,
    [NOTE_HEAP_PARTIAL] = TRAIT_HEAP | TRAIT_INCOMPLETE,
    [NOTE_HEAP_UNKNOWN] = TRAIT_HEAP,
    [NOTE_LIMIT] = TRAIT_INCOMPLETE,
    [NOTE_MEMORY] = TRAIT_INCOMPLETE,
    [NOTE_STEP_FAILED] = TRAIT_INCOMPLETE,
    [NOTE_SYMBOLS_CRASHED] = TRAIT_SYMBOLS | TRAIT_INCOMPLETE,
    [NOTE_SYMBOLS_DEADLINE] = TRAIT_SYMBOLS | TRAIT_INCOMPLETE,
    [NOTE_SYMBOLS_MEMORY] = TRAIT_SYMBOLS | TRAIT_INCOMPLETE,
    [NOTE_SYMBOLS_NO_WORKER] = TRAIT_SYMBOLS | TRAIT_INCOMPLETE,
    [NOTE_THREAD_NOT_STOPPED] = TRAIT_INCOMPLETE,
    [NOTE_UNKNOWN] = TRAIT_INCOMPLETE, /* for all we know */
};

bool note_has_trait(const struct note *note, enum note_trait trait)
{
    return traits[note->code] & trait;
}

void notes_deinit(struct notes *notes)
{
    arena_deinit(&notes->arena);
}

__attribute__((format(printf, 4, 0))) static void add(struct notes *notes, enum note_code code,
                                                      const char *image, const char *format,
                                                      va_list arguments)
{
    size_t with_code = 0;
    for (size_t i = 0; i < notes->count; i++)
        with_code += notes->all[i].code == code;
    if (with_code > NOTES_PER_CODE || notes->count == NOTES_MAX)
        return;

    struct note note = {code, "more notes of this kind are left out"};
    if (notes->count == NOTES_MAX - 1)
        note = (struct note){NOTE_LIMIT, "further notes are left out"};
    else if (with_code < NOTES_PER_CODE)
        note = (struct note){code, arena_vformat(&notes->arena, format, arguments),
                             arena_string(&notes->arena, image)};
    for (size_t i = 0; i < notes->count; i++) {
        if (notes->all[i].code == note.code && strcmp(notes->all[i].text, note.text) == 0)
            return;
    }
    notes->all[notes->count++] = note;
}

void notes_add(struct notes *notes, enum note_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add(notes, code, NULL, format, arguments);
    va_end(arguments);
}

void notes_add_about(struct notes *notes, enum note_code code, const char *image,
                     const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add(notes, code, image, format, arguments);
    va_end(arguments);
}

struct failure {
    struct notes *notes;
    const char *activity;
};

static void note_failure(void *argument)
{
    const struct failure *failure = argument;
    notes_add(failure->notes, NOTE_STEP_FAILED, "the backtracer %s while %s",
              guard_outcome_text(guard_last_failure()), failure->activity);
}

bool notes_attempt(struct notes *notes, const char *activity, void (*step)(void *argument),
                   void *argument)
{
    if (guard_run(step, argument) == GUARD_FINISHED)
        return true;
    notes->incomplete = true;
    guard_run(note_failure, &(struct failure){notes, activity});
    return false;
}
