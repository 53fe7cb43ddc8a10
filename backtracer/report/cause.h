/* Why the process died or hangs: a kind, its details, and a sentence that is only ever shown. */
#pragma once

#include "backtracer/base/arena.h"
#include "backtracer/report/question.h"
#include "backtracer/report/stack.h"

/* docs/report/diagnosis.md explains them. */
enum cause_kind {
    CAUSE_NONE,
    CAUSE_UNKNOWN,
    CAUSE_NULL_DEREFERENCE,
    CAUSE_BAD_CALL,
    CAUSE_STACK_OVERFLOW,
    CAUSE_UNMAPPED_ACCESS,
    CAUSE_PROTECTED_ACCESS,
    CAUSE_WILD_POINTER,
    CAUSE_TRUNCATED_FILE,
    CAUSE_DIVIDE_BY_ZERO,
    CAUSE_ILLEGAL_INSTRUCTION,
    CAUSE_TRAP,
    CAUSE_ASSERTION,
    CAUSE_HEAP_CORRUPTION,
    CAUSE_BUFFER_OVERFLOW,
    CAUSE_UNCAUGHT_EXCEPTION,
    CAUSE_PANIC,
    CAUSE_ABORT,
    CAUSE_SECCOMP,
    CAUSE_SENT_SIGNAL,
    CAUSE_OUT_OF_MEMORY,
    CAUSE_DEADLOCK,
    CAUSE_KILLED,
};

struct stack_overflow {
    int32_t tid;
    int64_t stack_size;
    int64_t turns;      /* of the recursion that filled the stack, if one did */
    bool is_cut;        /* there were more, which were not unwound */
    struct stack cycle; /* one turn */
    const char
        *opening; /* in place of the first two, where a stored report has them only as words */
};

enum misuse_kind {
    MISUSE_NONE,
    MISUSE_USE_AFTER_FREE,
    MISUSE_DOUBLE_FREE,
};

/* What ties the crash to the block. */
enum misuse_evidence {
    MISUSE_UNEXPLAINED, /* of a later release */
    MISUSE_ACCESSED,    /* the faulting instruction went through a pointer to it */
    MISUSE_LOADED,      /* the pointer that faulted was read from it, or by way of it */
    MISUSE_CALLED,      /* likewise the target of the call, as through a vtable */
    MISUSE_FREEING,     /* the allocator crashed during the second free */
    MISUSE_ACCEPTED,    /* it let that pass, and crashed in a later call */
};

/* The use of a freed block, as far as the records of allocations show one. */
struct misuse {
    enum misuse_kind kind;
    enum misuse_evidence evidence;
    uint64_t address; /* 0 if it is withheld, and then so is the offset */
    int64_t size, offset;
    int32_t freed_by; /* a thread */
    struct stack allocated_at, freed_at, freed_again_at;
};

struct report_cause {
    enum cause_kind kind;
    const char *summary;    /* one line that stands alone */
    const char *expression; /* in the source, that faulted */
    const char *other_kind; /* a later release's, in place of `kind` */
    struct stack_overflow overflow;
    struct misuse misuse;      /* beside the kind, which says how the crash showed */
    struct question *question; /* whose answer gives the expression; may be NULL */
    bool is_answered;
};

extern const char *const cause_kind_names[CAUSE_KILLED + 1];

/* "stack overflow: thread 7 used up its stack of 8 MiB", and the cycle if there is one. */
const char *cause_describe_overflow(const struct stack_overflow *overflow, struct arena *arena);

/* Whether a fault of this kind can be one of such an operand. */
bool cause_fits_operand(const struct report_cause *cause, enum fault_operand operand);

/*
 * Puts the answer to its question into the summary and the expression. False if there is none for
 * the function that `stack`, the crashed thread's, shows there.
 */
bool cause_take_answer(struct report_cause *cause, const struct stack *stack, struct arena *arena);

/* How much of a message a summary quotes: its first line, if that is short enough. */
size_t cause_gist_length(const char *message);

/* The expression in glibc's message about an assertion, or NULL. */
const char *cause_asserted(const char *message, size_t *length);

/* Whether the summary of such a cause has all of this `abort_message`, or of this exception. */
bool cause_quotes_message(const struct report_cause *cause, const char *message);
bool cause_quotes_exception(const struct report_cause *cause, const char *what);
