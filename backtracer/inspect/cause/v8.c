/* V8's fatal errors. Node exports V8's functions, so they have names even when it is stripped. */
#include <ctype.h>
#include <string.h>

#include "backtracer/inspect/cause/clues.h"
#include "backtracer/target/memory/image_exports.h"

/* V8_Fatal keeps its message on the stack between two markers, for crash reporters to find. */
#define MESSAGE_START UINT64_C(0xdecade10)
#define MESSAGE_END UINT64_C(0xdecade11)

static bool is_printable(const char *text)
{
    const char *at = text;
    while (isprint((unsigned char)*at))
        at++;
    return !*at && at > text;
}

/* "Reached heap limit": the one constant text that both V8's frame and Node's handler hold. */
static const char *find_location(const struct evidence *evidence, const struct frame_words *given,
                                 size_t handler)
{
    struct frame_words kept = {0};
    clues_add_registers(evidence, handler, &kept);
    clues_add_stack(evidence, handler, &kept);
    const char *found = NULL;
    for (size_t i = 0; i < given->count; i++) {
        uint64_t address = given->at[i];
        const char *text =
            frame_words_contain(&kept, address) && clues_is_constant(evidence, address)
                ? clues_string(evidence, address)
                : NULL;
        if (!text || !is_printable(text) || strlen(text) < sizeof address / 2)
            continue;
        if (found && strcmp(found, text) != 0)
            return NULL;
        found = text;
    }
    return found;
}

static bool holds_export(const struct evidence *evidence, const struct frame_words *words,
                         size_t number, const char *name)
{
    const struct image *image = clues_image(evidence, number);
    uint64_t address = image ? image_exports_find(image, evidence->process->memory, name) : 0;
    return address && frame_words_contain(words, address);
}

bool diagnose_v8_memory(const struct evidence *evidence)
{
    const struct frame *fatal = FIND_CALL(evidence, "v8::internal::V8::FatalProcessOutOfMemory()");
    if (!fatal)
        return false;
    struct frame_words given = {0};
    clues_add_registers(evidence, fatal->index, &given);
    const char *what = NULL;
    if (FIND_CALL(evidence, "v8::internal::Heap::FatalProcessOutOfMemory()") ||
        holds_export(evidence, &given, fatal->index, "_ZN2v88internal2V88kHeapOOME"))
        what = "JavaScript heap out of memory";
    else if (holds_export(evidence, &given, fatal->index, "_ZN2v88internal2V813kNoOOMDetailsE"))
        what = "process out of memory";

    /* The words are Node's: another embedder has its own. */
    const struct frame *handler =
        FIND_CALL(evidence, "node::OOMErrorHandler()", "node::OnFatalError()", "node::Abort()");
    if (!what || !handler) {
        evidence_conclude(evidence, CAUSE_OUT_OF_MEMORY, "V8: %s", what ? what : "out of memory");
        return true;
    }
    const char *location = find_location(evidence, &given, handler->index);
    const char *message = evidence->report->abort_message =
        arena_format(&evidence->report->arena, "%s%sAllocation failed - %s",
                     location ? location : "", location ? " " : "", what);
    evidence_conclude(evidence, CAUSE_OUT_OF_MEMORY, "V8: %s", clues_gist(evidence, message));
    return true;
}

void v8_add_message(const struct evidence *evidence)
{
    const struct frame *fatal = FIND_CALL(evidence, "V8_Fatal()");
    struct frame_words words = {0};
    if (fatal)
        clues_add_stack(evidence, fatal->index, &words);
    for (size_t i = 0; i + 1 < words.count && frame_words_contain(&words, MESSAGE_END); i++) {
        if (words.at[i] != MESSAGE_START)
            continue;
        const char *text = (const char *)&words.at[i + 1];
        size_t length = strnlen(text, (words.count - i - 1) * sizeof *words.at);
        if (!length)
            continue;
        struct report *report = evidence->report;
        report->abort_message = arena_substring(&report->arena, text, length);
        evidence_conclude(evidence, report->cause.kind, "fatal error in V8: %s",
                          clues_gist(evidence, report->abort_message));
        return;
    }
}
