#include "backtracer/inspect/cause/evidence.h"

#include <string.h>

/* The machinery of an abort is never further from the top than this. */
enum {
    MACHINERY_FRAMES_MAX = 32
};

void evidence_conclude(const struct evidence *evidence, enum cause_kind kind, const char *format,
                       ...)
{
    va_list arguments;
    va_start(arguments, format);
    evidence->report->cause.summary = arena_vformat(&evidence->report->arena, format, arguments);
    va_end(arguments);
    evidence->report->cause.kind = kind;
}

static bool mentions(const char *function, const char *const *parts)
{
    for (; function && *parts; parts++) {
        if (strstr(function, *parts))
            return true;
    }
    return false;
}

bool evidence_stack_mentions(const struct evidence *evidence, const char *const *parts)
{
    size_t count = stack_sound_count(evidence->stack);
    const struct frame *frames = evidence->stack->frames;
    for (size_t i = 0; i < count && frames[i].index < MACHINERY_FRAMES_MAX; i++) {
        if (mentions(frame_call(&frames[i])->function, parts))
            return true;
    }
    return false;
}
