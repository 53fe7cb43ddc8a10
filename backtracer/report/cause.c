#include "backtracer/report/cause.h"

#include <string.h>

#include "backtracer/base/units.h"
#include "backtracer/report/report.h"

enum {
    NAMES_SHOWN = 4,
    NAME_WIDTH = 60,
    GIST_MAX = 200,
};

const char *const cause_kind_names[] = {
    [CAUSE_UNKNOWN] = "unknown",
    [CAUSE_NULL_DEREFERENCE] = "null-dereference",
    [CAUSE_BAD_CALL] = "bad-call",
    [CAUSE_STACK_OVERFLOW] = "stack-overflow",
    [CAUSE_UNMAPPED_ACCESS] = "unmapped-access",
    [CAUSE_PROTECTED_ACCESS] = "protected-access",
    [CAUSE_WILD_POINTER] = "wild-pointer",
    [CAUSE_TRUNCATED_FILE] = "truncated-file",
    [CAUSE_DIVIDE_BY_ZERO] = "divide-by-zero",
    [CAUSE_ILLEGAL_INSTRUCTION] = "illegal-instruction",
    [CAUSE_TRAP] = "trap",
    [CAUSE_ASSERTION] = "assertion",
    [CAUSE_HEAP_CORRUPTION] = "heap-corruption",
    [CAUSE_BUFFER_OVERFLOW] = "buffer-overflow",
    [CAUSE_UNCAUGHT_EXCEPTION] = "uncaught-exception",
    [CAUSE_PANIC] = "panic",
    [CAUSE_ABORT] = "abort",
    [CAUSE_SECCOMP] = "seccomp",
    [CAUSE_SENT_SIGNAL] = "sent-signal",
    [CAUSE_OUT_OF_MEMORY] = "out-of-memory",
    [CAUSE_DEADLOCK] = "deadlock",
    [CAUSE_KILLED] = "killed",
};

static void add_name(struct buffer *text, const struct frame *frame)
{
    const char *name = frame_call(frame)->function;
    const struct site *site = frame->site;
    if (name && *name)
        buffer_format(text, "%.*s", (int)MIN(strcspn(name + 1, "(") + 1, NAME_WIDTH), name);
    else if (site->image)
        buffer_format(text, "%s+0x%jx", basename(site->image->path), (uintmax_t)site->offset);
    else
        buffer_add(text, "??");
    if (name && site->sharers.count)
        buffer_add(text, " (or a function that shares its code)");
}

const char *cause_describe_overflow(const struct stack_overflow *overflow, struct arena *arena)
{
    AUTO_BUFFER struct buffer text = {0};
    if (overflow->opening)
        buffer_add(&text, overflow->opening);
    else
        buffer_format(&text, "stack overflow: thread %d used up its stack", overflow->tid);
    if (overflow->stack_size)
        buffer_format(&text, " of %s", size_text((uint64_t)overflow->stack_size).text);
    if (overflow->turns)
        buffer_format(&text, " in %s%jd turns of ", overflow->is_cut ? "at least " : "",
                      (intmax_t)overflow->turns);
    for (size_t i = overflow->cycle.count, shown = 0; i-- > 0;) {
        if (overflow->cycle.frames[i].inlined)
            continue;
        buffer_add(&text, shown ? " -> " : "");
        if (shown++ == NAMES_SHOWN) {
            buffer_add(&text, "...");
            break;
        }
        add_name(&text, &overflow->cycle.frames[i]);
    }
    return arena_string(arena, text.bytes);
}

bool cause_fits_operand(const struct report_cause *cause, enum fault_operand operand)
{
    switch (cause->kind) {
    case CAUSE_NULL_DEREFERENCE:
    case CAUSE_UNMAPPED_ACCESS:
    case CAUSE_PROTECTED_ACCESS:
    case CAUSE_TRUNCATED_FILE:
        return operand == FAULT_ADDRESS || operand == FAULT_ARGUMENT;
    case CAUSE_WILD_POINTER:
        return operand != FAULT_DIVISOR;
    case CAUSE_BAD_CALL:
        return operand == FAULT_TARGET;
    case CAUSE_DIVIDE_BY_ZERO:
        return operand == FAULT_DIVISOR;
    default:
        return false;
    }
}

/* NULL if the code is not folded, if its function is not decided, or if no frame is there. */
static const char *twin_shown(const struct question *question, const struct stack *stack)
{
    size_t first = 0;
    for (size_t i = 0; i < stack->count; i++)
        first = stack->frames[i].is_fault ? i : first;
    for (size_t i = first; i < stack->count; i++) {
        const struct site *site = stack->frames[i].site;
        if (frame_is_machine(&stack->frames[i]) && site->image == question->image &&
            site_lookup_offset(site) == question->answer.offset)
            return site->twin;
    }
    return NULL;
}

bool cause_take_answer(struct report_cause *cause, const struct stack *stack, struct arena *arena)
{
    const char *twin = twin_shown(cause->question, stack);
    const struct answer *answer = &cause->question->answer;
    while (twin && answer && !(answer->twin && strcmp(answer->twin, twin) == 0))
        answer = answer->next;
    if (!answer || answer_is_empty(answer))
        return false;
    const char *of = answer->is_vtable ? "the vtable pointer of " : "";
    bool is_null = answer->is_null && answer->subject;
    bool says_all = is_null && cause->kind == CAUSE_NULL_DEREFERENCE;
    AUTO_BUFFER struct buffer text = {0};
    buffer_add(&text, says_all ? "null pointer dereference" : cause->summary);
    if (cause->kind == CAUSE_DIVIDE_BY_ZERO && is_null) {
        buffer_format(&text, ": `%s` is zero", answer->subject);
    } else if (is_null) {
        buffer_format(&text, "%s %s`%s` is null",
                      says_all || cause->kind == CAUSE_BAD_CALL ? ":" : ";", of, answer->subject);
        if (answer->expression)
            buffer_format(&text, " in `%s`", answer->expression);
    } else {
        buffer_format(&text, ", in `%s`", answer->expression);
    }
    cause->summary = arena_string(arena, text.bytes);
    cause->expression = answer->expression;
    cause->question = NULL;
    cause->is_answered = true;
    return true;
}

size_t cause_gist_length(const char *message)
{
    return MIN(strcspn(message, "\n"), GIST_MAX);
}

const char *cause_asserted(const char *message, size_t *length)
{
    static const char opening[] = "Assertion `";
    const char *start = strstr(message, opening);
    if (!start)
        return NULL;
    start += strlen(opening);
    const char *end = strrchr(start, '\'');
    *length = end ? (size_t)(end - start) : strlen(start);
    return start;
}

static bool is_its_own_gist(const char *message)
{
    return !message[cause_gist_length(message)];
}

bool cause_quotes_message(const struct report_cause *cause, const char *message)
{
    size_t length;
    if (!cause->summary || !is_its_own_gist(message))
        return false;
    switch (cause->kind) {
    case CAUSE_ASSERTION:
        return !cause_asserted(message, &length);
    case CAUSE_ABORT:
    case CAUSE_BUFFER_OVERFLOW:
    case CAUSE_HEAP_CORRUPTION:
    case CAUSE_ILLEGAL_INSTRUCTION:
    case CAUSE_OUT_OF_MEMORY:
    case CAUSE_PANIC:
    case CAUSE_TRAP:
        return true;
    default:
        return false;
    }
}

bool cause_quotes_exception(const struct report_cause *cause, const char *what)
{
    return cause->summary &&
           (cause->kind == CAUSE_UNCAUGHT_EXCEPTION || cause->kind == CAUSE_OUT_OF_MEMORY) &&
           (!what || is_its_own_gist(what));
}
