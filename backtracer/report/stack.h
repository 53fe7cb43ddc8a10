/*
 * A stack of logical frames, which are what a person reads: a function, an inlined call, or a gap
 * where frames were left out. It starts as one frame for each machine frame that the unwinder
 * found. Once their sites have names, stack_expand() adds the calls that were inlined there.
 */
#pragma once

#include "backtracer/arch/frame.h"
#include "backtracer/base/code_owner.h"
#include "backtracer/report/verdict.h"

enum script_language {
    SCRIPT_NONE,
    SCRIPT_PYTHON,
    SCRIPT_JAVA,
    SCRIPT_JAVASCRIPT,
    SCRIPT_RUBY,
    SCRIPT_PHP,
};

extern const char *const script_language_names[SCRIPT_PHP + 1];

/* A function and a position in it. */
struct source_call {
    const char *function;
    const char *file;
    uint32_t line;
    uint32_t column;
    enum source_language language;
    bool is_name_guessed; /* its symbol has no size, and may end before this address */
};

struct name_list {
    const char **names;
    size_t count;
};

/*
 * A code address. Frames at the same address share one site, so each is looked up once. Only in
 * folded code does a frame get another, once its caller has told which function it is in.
 */
struct site {
    uint64_t address;
    struct verdict verdict; /* a site that is withheld has no image */
    enum site_kind kind;
    bool is_signal_return; /* the trampoline between a handler and the code that it interrupted */
    struct report_image *image;
    uint64_t offset; /* the address as the image's file numbers it */

    /* Innermost first: all but the last are inlined. Empty until the symbols stage knows more. */
    const struct source_call *calls;
    uint32_t call_count;
    /* A script's frame has a site of its own, with one call, at the address of the frame that runs
     * it. */
    enum script_language script;
    bool is_unpaired;         /* which frame that is, is unknown: the outermost stands in */
    bool is_builtin;          /* it has no source, and shows its caller's file and line */
    bool lacks_own_dwarf;     /* a lookup by its address may give another function's */
    struct name_list sharers; /* other functions with the same code, any of which it may be in */
    const char *twin; /* the symbol of the one that was called; "" if that only jumped here */
    const struct site_facts *facts; /* the symbols stage's own; NULL unless it has looked */
    uint32_t omitted; /* a gap's site is blank, but for the number of frames that it stands for */
    /* frame_owner()'s answers, with their grounds, which later passes may replace. */
    struct {
        const struct report_image *image;
        const struct source_call *calls;
        uint8_t owners[16]; /* by depth, plus one; 0 until asked */
    } judged;
};

/* An overflow has a quarter of a million, so what frames can share belongs in their site. */
struct frame {
    struct site *site;
    uint32_t index; /* of its machine frame, as pushed; if read back, of its element in the JSON */
    uint16_t depth; /* which of the site's calls is its own, counted from the outermost */
    enum frame_trust trust : 8;
    bool inlined : 1;
    bool is_fault : 1; /* the crash began here: the frames before it are of a handler or a panic */
    bool follows_gap : 1;  /* frames that we could not find lie between the previous one and this */
    bool is_tail_call : 1; /* rebuilt from call sites. It has the index of its caller */
    bool is_gap : 1;       /* one that omits nothing is an element of a later release's */
};

/* Innermost first. */
struct stack {
    struct frame *frames;
    size_t count;
    size_t confirmed_count; /* of the first machine frames, where the unwinder said so */
    size_t capacity;
    struct variable_list *variable_lists; /* see variables.h */
    size_t variable_list_count;
    bool is_linked; /* it has its tail calls, or is no chain of callers and must get none */
};

/* Adds a machine frame. The result is valid until the stack changes. */
struct frame *stack_push(struct stack *stack, struct site *site, enum frame_trust trust);

void stack_reserve(struct stack *stack, size_t count);

/*
 * Adds a frame for each inlined call that has none yet, innermost first, and takes their number
 * from `*room`. False if that ran out.
 */
bool stack_expand(struct stack *stack, size_t *room);

/* How many frames are not stale. A scan that was not confirmed marks all the frames after it. */
size_t stack_sound_count(const struct stack *stack);

/* Of the calls that created a thread, the innermost of the program's own. NULL if there are none.
 */
const struct frame *stack_origin(const struct stack *origin);

/* Never NULL, but empty if nothing is known. */
static inline const struct source_call *frame_call(const struct frame *frame)
{
    static const struct source_call unknown;
    const struct site *site = frame->site;
    return frame->depth < site->call_count ? &site->calls[site->call_count - 1 - frame->depth]
                                           : &unknown;
}

enum code_owner frame_owner(const struct frame *frame);

/* False of an inlined call, a tail call and a script's frame, which go with the machine frame that
 * follows. */
static inline bool frame_is_machine(const struct frame *frame)
{
    return !frame->inlined && !frame->is_tail_call && !frame->site->script;
}

/* How many frames it counts as. */
static inline size_t frame_span(const struct frame *frame)
{
    return frame->is_gap ? frame->site->omitted : 1;
}

static inline size_t stack_machine_count(const struct stack *stack)
{
    return stack->count ? (size_t)stack->frames[stack->count - 1].index + 1 : 0;
}

/* The offset to look up in the image's tables. */
static inline uint64_t site_lookup_offset(const struct site *site)
{
    return site->offset - (site->kind == SITE_RETURN && !site->is_signal_return);
}
