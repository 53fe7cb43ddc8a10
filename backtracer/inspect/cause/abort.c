/* SIGABRT from within: what glibc said before it aborted, or what the stack shows. */
#include <string.h>

#include "backtracer/inspect/cause/clues.h"

/* Parts of glibc's messages, which it does not translate. */
static const char *const overflow_signs[] = {
    "stack smashing detected",
    "buffer overflow detected",
    "bit out of range",
    NULL,
};
static const char *const heap_signs[] = {
    "free(): ",         "malloc(): ",
    "realloc(): ",      "munmap_chunk(): ",
    "mremap_chunk(): ", "malloc_consolidate(): ",
    "double free",      "corrupted ",
    "fastbin",          "tcache",
    "malloc assertion", "error: malloc.c:",
    "break adjusted",   NULL,
};

static const char *const assertion_functions[] = {
    "__assert_fail",
    "__assert_fail_base",
    "__assert_perror_fail",
    "std::__glibcxx_assert_fail()",
    "g_assertion_message_expr",
    "g_assertion_message_error",
    "g_assertion_message_cmpint",
    "g_assertion_message_cmpnum",
    "g_assertion_message_cmpstr",
    "g_assertion_message_cmpstrv",
    NULL,
};

static bool mentions(const char *text, const char *const *parts)
{
    while (text && *parts && !strstr(text, *parts))
        parts++;
    return text && *parts;
}

static void diagnose_assertion(const struct evidence *evidence, const char *message)
{
    size_t length;
    const char *claim = message ? cause_asserted(message, &length) : NULL;
    claim = claim ? arena_substring(&evidence->report->arena, claim, length) : message;
    evidence_conclude(evidence, CAUSE_ASSERTION, "assertion failed%s%s", claim ? ": " : "",
                      claim ? clues_gist(evidence, claim) : "");
}

static void diagnose_message(const struct evidence *evidence, const char *message)
{
    const char *line = clues_gist(evidence, message);
    if (mentions(message, overflow_signs))
        evidence_conclude(evidence, CAUSE_BUFFER_OVERFLOW, "buffer overflow: %s", line);
    else if (mentions(message, heap_signs))
        evidence_conclude(evidence, CAUSE_HEAP_CORRUPTION, "heap corruption: %s", line);
    else
        evidence_conclude(evidence, CAUSE_ABORT, "the C library aborted: %s", line);
}

/* With -XX:+CrashOnOutOfMemoryError. */
static bool is_jvm_out_of_memory(const struct evidence *evidence)
{
    const struct frame *frame = FIND_CALL(evidence, "report_java_out_of_memory()");
    return frame && frame_owner(frame) == OWNER_MANAGED;
}

void diagnose_abort(const struct evidence *evidence)
{
    const char *message = evidence->report->abort_message = libc_message_read(evidence);
    size_t length;
    if ((message && cause_asserted(message, &length)) ||
        clues_find_call(evidence, assertion_functions))
        diagnose_assertion(evidence, message);
    else if (message)
        diagnose_message(evidence, message);
    else if (diagnose_v8_memory(evidence) || diagnose_rust_allocation(evidence) ||
             diagnose_panic(evidence))
        return;
    else if (is_jvm_out_of_memory(evidence))
        evidence_conclude(evidence, CAUSE_OUT_OF_MEMORY, "the JVM aborted on an OutOfMemoryError");
    else if (FIND_CALL(evidence, "__cxa_pure_virtual"))
        evidence_conclude(evidence, CAUSE_ABORT, "a pure virtual function was called");
    else if (!diagnose_terminate(evidence))
        evidence_conclude(evidence, CAUSE_ABORT, "the program aborted itself");
}
