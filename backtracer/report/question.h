/*
 * What the symbols stage is asked about a fault: which expression of the source one operand of one
 * instruction stands for. Only the process can tell which operand that is, and only the image's
 * files can name it. docs/report/expressions.md has the whole of it.
 */
#pragma once

#include "backtracer/arch/fault.h"

enum {
    QUESTION_FRAMES_MAX =
        4 /* of the C library, between the fault and the call that is asked about */
};

enum fault_operand {
    FAULT_ADDRESS, /* of a load or a store */
    FAULT_TARGET,  /* of a call or a jump */
    FAULT_DIVISOR,
    FAULT_ARGUMENT, /* of a call into the C library, inside which the fault was */
};

struct answer {
    const char *expression; /* either may be NULL */
    const char *subject;    /* the pointer that was followed or called, or the divisor */
    bool is_null;           /* the subject is known to be */
    bool is_vtable;         /* it is the subject's pointer to its vtable that was followed */
    const char *callee;     /* the symbol that an argument was passed to */
    bool is_callee_known;   /* as one that may fault in a function of another name */
    uint64_t offset;        /* the question's, which a stored one has only in its `lead_up` */

    /* Folded code has an answer that names nothing, and then one for each function with DWARF. */
    const char *twin; /* that function's symbol */
    struct answer *next;
};

/* A pointer alone is worth naming only if it is null. */
static inline bool answer_is_empty(const struct answer *answer)
{
    return !answer->expression && !(answer->subject && answer->is_null);
}

struct question {
    struct report_image *image;
    uint64_t offset; /* in the instruction, as the image's file numbers it */
    enum fault_operand operand;
    bool has_value;
    uint64_t value; /* the operand's */

    size_t move;                /* which of the instruction's has the address (see flow.h) */
    struct registers registers; /* those that are known before it */

    int argument; /* -1 if the callee's code does not tell */
    enum access access;
    uint64_t callee;  /* where the call goes, or the pointer that it goes through */
    int callee_depth; /* frames from the fault up to the one that took the argument; -1 if unsure */

    const char *lead_up; /* in a stored report, it stands for all of these but the image */
    struct answer answer;
};
