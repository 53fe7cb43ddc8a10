/* SIGABRT from within: what glibc said before it aborted, or what the stack shows. */
#include <string.h>

#include "backtracer/inspect/cause/evidence.h"
#include "backtracer/target/memory/image_exports.h"

enum {
    MESSAGE_MAX = 4096,
    GIST_MAX = 200,
    MACHINERY_FRAMES_MAX = 32, /* that of an abort is never further from the top */
};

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
static const char assertion_start[] = "Assertion `";

/* Parts of function names, in forms that hold whether or not they are demangled. */
static const char *const assertion_functions[] = {
    "__assert_fail", "__assert_perror_fail", "__glibcxx_assert_fail", "g_assertion_message", NULL,
};
static const char *const terminate_functions[] = {
    "std::terminate",
    "_ZSt9terminatev",
    "__terminate",
    NULL,
};
static const char *const throw_functions[] = {
    "_call_terminate",   "__cxa_throw",       "__cxa_rethrow",
    "__gxx_personality", "rethrow_exception", NULL,
};
/* Not all of std::panicking: its catch_unwind is at the base of every Rust thread. */
static const char *const panic_functions[] = {
    "rust_panic",        "rust_begin_unwind", "panic_with_hook",
    "core::panicking::", "4core9panicking",   NULL,
};
static const char *const thread_destructors[] = {
    "std::thread::~thread", "std::__1::thread::~thread", "_ZNSt6threadD", "_ZNSt3__16threadD", NULL,
};

/* glibc keeps its last words for debuggers, after their size. */
static const char *read_abort_message(const struct evidence *evidence)
{
    struct process *process = evidence->process;
    for (size_t i = 0; i < process->image_count; i++) {
        if (code_owner_of_image(process->images[i]->path) != OWNER_LIBC)
            continue;
        uint64_t variable = image_exports_find(process->images[i], process->memory, "__abort_msg");
        uint64_t record;
        char text[MESSAGE_MAX];
        if (!variable || !page_cache_read_word(process->memory, variable, &record) || !record ||
            !page_cache_read_string(process->memory, record + sizeof(uint32_t), text, sizeof text))
            continue;
        size_t length = strlen(text);
        while (length && text[length - 1] == '\n')
            length--;
        return length ? arena_substring(&evidence->report->arena, text, length) : NULL;
    }
    return NULL;
}

static bool mentions(const char *text, const char *const *parts)
{
    while (text && *parts && !strstr(text, *parts))
        parts++;
    return text && *parts;
}

static bool stack_mentions(const struct evidence *evidence, const char *const *parts)
{
    size_t count = stack_sound_count(evidence->stack);
    const struct frame *frames = evidence->stack->frames;
    for (size_t i = 0; i < count && frames[i].index < MACHINERY_FRAMES_MAX; i++) {
        if (mentions(frame_call(&frames[i])->function, parts))
            return true;
    }
    return false;
}

/* The first line, cut to fit in a summary. */
static const char *gist(const struct evidence *evidence, const char *text, size_t length)
{
    size_t kept = MIN(MIN(strcspn(text, "\n"), length), GIST_MAX);
    return arena_format(&evidence->report->arena, "%.*s%s", (int)kept, text,
                        kept < length ? "..." : "");
}

static void diagnose_assertion(const struct evidence *evidence, const char *message)
{
    const char *start = message ? strstr(message, assertion_start) : NULL;
    const char *end = start ? strrchr(start, '\'') : NULL;
    if (end) {
        start += strlen(assertion_start);
        evidence_conclude(evidence, CAUSE_ASSERTION, "assertion failed: %s",
                          gist(evidence, start, (size_t)(end - start)));
    } else {
        evidence_conclude(evidence, CAUSE_ASSERTION, "assertion failed%s%s", message ? ": " : "",
                          message ? gist(evidence, message, strlen(message)) : "");
    }
}

static void diagnose_message(const struct evidence *evidence, const char *message)
{
    const char *line = gist(evidence, message, strlen(message));
    if (mentions(message, overflow_signs))
        evidence_conclude(evidence, CAUSE_BUFFER_OVERFLOW, "buffer overflow: %s", line);
    else if (mentions(message, heap_signs))
        evidence_conclude(evidence, CAUSE_HEAP_CORRUPTION, "heap corruption: %s", line);
    else
        evidence_conclude(evidence, CAUSE_ABORT, "the C library aborted: %s", line);
}

/* A stripped program's nameless caller may be the compiler's own, for a broken noexcept. */
static bool program_called_terminate(const struct evidence *evidence)
{
    const struct stack *stack = evidence->stack;
    bool follows_terminate = false;
    for (size_t i = 0, count = stack_sound_count(stack); i < count; i++) {
        if (stack->frames[i].inlined)
            continue;
        const char *function = frame_call(&stack->frames[i])->function;
        if (follows_terminate)
            return function && !stack_mentions(evidence, throw_functions);
        follows_terminate = function && (strcmp(function, "std::terminate()") == 0 ||
                                         strcmp(function, "_ZSt9terminatev") == 0);
    }
    return false;
}

static void diagnose_terminate(const struct evidence *evidence)
{
    /* An exception that is being handled just then is a bystander. */
    if (stack_mentions(evidence, thread_destructors)) {
        evidence_conclude(evidence, CAUSE_ABORT,
                          "a std::thread was destroyed without join or detach");
        return;
    }
    struct report *report = evidence->report;
    const struct thread *thread = evidence->inspection->snapshot->selected[0].thread;
    if (thread->thread_pointer)
        exception_read(evidence->process, thread->thread_pointer, report);
    bool is_thrown = !program_called_terminate(evidence);
    const char *what = report->exception.what;
    if (report->exception.type)
        evidence_conclude(evidence, CAUSE_UNCAUGHT_EXCEPTION, "%s %s%s%s",
                          is_thrown ? "uncaught exception"
                                    : "std::terminate was called while handling",
                          report->exception.type, what && *what ? ": " : "",
                          what ? gist(evidence, what, strlen(what)) : "");
    else
        evidence_conclude(evidence, CAUSE_ABORT,
                          "std::terminate was called, with no exception in sight");
}

bool diagnose_panic(const struct evidence *evidence)
{
    if (!stack_mentions(evidence, panic_functions))
        return false;
    evidence_conclude(evidence, CAUSE_PANIC, "a Rust panic aborted the process");
    return true;
}

void diagnose_abort(const struct evidence *evidence)
{
    const char *message = evidence->report->abort_message = read_abort_message(evidence);
    bool is_assertion = (message && strstr(message, assertion_start)) ||
                        stack_mentions(evidence, assertion_functions);
    if (is_assertion)
        diagnose_assertion(evidence, message);
    else if (message)
        diagnose_message(evidence, message);
    else if (diagnose_panic(evidence))
        return;
    else if (stack_mentions(evidence, (const char *[]){"__cxa_pure_virtual", NULL}))
        evidence_conclude(evidence, CAUSE_ABORT, "a pure virtual function was called");
    else if (stack_mentions(evidence, terminate_functions) ||
             stack_mentions(evidence, throw_functions))
        diagnose_terminate(evidence);
    else
        evidence_conclude(evidence, CAUSE_ABORT, "the program aborted itself");
}
