/* std::terminate: why it was called, and whether the stack still shows the throw. */
#include "backtracer/arch/arch.h"
#include "backtracer/inspect/cause/clues.h"
#include "backtracer/inspect/cause/exception.h"
#include "backtracer/unwind/memory_cfi.h"

enum {
    HANDLER_SIZE_MAX = 4096
};

static const char *const terminate_functions[] = {
    "std::terminate()",
    "std::__terminate()",
    "__cxxabiv1::__terminate()",
    "__gnu_cxx::__verbose_terminate_handler()",
    NULL,
};
/* Those that call it on the program's behalf. */
static const char *const throw_functions[] = {
    "__cxa_call_terminate",
    "__clang_call_terminate",
    "__cxa_throw",
    "__cxa_rethrow",
    "__gxx_personality_v0",
    "__cxa_rethrow_primary_exception",
    "std::rethrow_exception()",
    NULL,
};

/* A stripped program's nameless caller may be the compiler's own, for a broken noexcept. */
static bool program_called_terminate(const struct evidence *evidence)
{
    const struct frame *terminate = FIND_CALL(evidence, "std::terminate()");
    return terminate && !terminate->inlined && clues_function(evidence, terminate->index + 1) &&
           !clues_find_call(evidence, throw_functions);
}

static bool has_nameless_frame(const struct evidence *evidence)
{
    for (size_t i = evidence->first_frame; i < clues_end(evidence); i++) {
        const struct image *image = clues_image(evidence, i);
        if (image && code_owner_of_image(image->path) != OWNER_LIBC)
            return !clues_function(evidence, i);
    }
    return false;
}

/* GCC moves catch blocks and calls of abort() to a cold part, which the function jumps to. */
static bool is_in_function(const struct evidence *evidence, struct memory_cfi *cfi,
                           uint64_t address, uint64_t function)
{
    uint64_t part = memory_cfi_function_start(cfi, address);
    if (!part || part == function || !arch.code)
        return part == function;
    for (uint64_t pc = function;
         pc < function + HANDLER_SIZE_MAX && memory_cfi_function_start(cfi, pc) == function;) {
        struct effect effect = arch.code->effect_at(evidence->process->memory, pc);
        if (effect.kind == EFFECT_UNKNOWN || !effect.size)
            break;
        if ((effect.kind == EFFECT_JUMP || effect.kind == EFFECT_BRANCH) && effect.operand &&
            memory_cfi_function_start(cfi, effect.operand) == part)
            return true;
        pc += effect.size;
    }
    return false;
}

/*
 * Tells std::terminate from an abort() in a catch block without any names: no catch clause has had
 * the exception, or only the one with which libstdc++'s handler gets at its message, or else the
 * handler is on the stack.
 */
static bool is_being_terminated(const struct evidence *evidence, const struct exception *exception)
{
    if (!exception->landing_pad)
        return true;
    struct memory_cfi *cfi = memory_cfi_create(evidence->process);
    uint64_t handler = exception->terminate_handler;
    bool is_running = is_in_function(evidence, cfi, exception->landing_pad, handler);
    for (size_t i = evidence->first_frame; i < clues_end(evidence) && !is_running; i++)
        is_running = is_in_function(evidence, cfi, clues_instruction(evidence, i), handler);
    memory_cfi_destroy(cfi);
    return handler && is_running;
}

static void note_lost_throw(const struct evidence *evidence, const struct exception *exception)
{
    const char *reason = NULL;
    if (FIND_CALL(evidence, "__cxa_rethrow", "std::rethrow_exception()"))
        reason = "the exception was caught and rethrown, and the stack is that of the rethrow";
    else if (FIND_CALL(evidence, "__cxa_throw"))
        return;
    else if (program_called_terminate(evidence))
        reason = "the stack was unwound to a catch block or a noexcept function";
    else if (exception->was_rethrown)
        reason = "the exception was caught and rethrown";
    else if (FIND_CALL(evidence, "std::terminate()", "__cxa_call_terminate",
                       "__clang_call_terminate", "__gxx_personality_v0"))
        reason = "the stack was unwound to a noexcept function or a catch block";
    if (reason)
        notes_add(&evidence->report->notes, NOTE_THROW_SITE_GONE, "the throw site is gone: %s",
                  reason);
}

bool diagnose_terminate(const struct evidence *evidence)
{
    bool is_called = clues_find_call(evidence, terminate_functions);
    bool is_named = is_called || clues_find_call(evidence, throw_functions);
    if (!is_named && !has_nameless_frame(evidence))
        return false;
    /* An exception that is being handled just then is a bystander. */
    if (is_named && FIND_CALL(evidence, "std::thread::~thread()", "std::__1::thread::~thread()")) {
        evidence_conclude(evidence, CAUSE_ABORT,
                          "a std::thread was destroyed without join or detach");
        return true;
    }
    struct report *report = evidence->report;
    uint64_t thread_pointer = evidence->inspection->snapshot->selected[0].thread->thread_pointer;
    struct exception exception = {0};
    if (thread_pointer && exception_find(evidence->process, thread_pointer, &exception) &&
        (is_named || is_being_terminated(evidence, &exception)))
        exception_describe(evidence->process, &exception, report);
    /* A program without exceptions may have a __cxa_throw of its own, which only aborts. */
    if (!report->exception.type) {
        if (is_called)
            evidence_conclude(evidence, CAUSE_ABORT,
                              "std::terminate was called, with no exception in sight");
        return is_called;
    }
    const char *what = report->exception.what;
    evidence_conclude(
        evidence,
        exception_is_out_of_memory(evidence->process, &exception) ? CAUSE_OUT_OF_MEMORY
                                                                  : CAUSE_UNCAUGHT_EXCEPTION,
        "%s %s%s%s",
        program_called_terminate(evidence) ? "std::terminate was called while handling"
                                           : "uncaught exception",
        report->exception.type, what && *what ? ": " : "", what ? clues_gist(evidence, what) : "");
    note_lost_throw(evidence, &exception);
    return true;
}
