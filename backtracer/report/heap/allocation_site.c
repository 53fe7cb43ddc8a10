#include "backtracer/report/heap/allocation_site.h"

#include <ctype.h>
#include <string.h>

#include "backtracer/base/macros.h"

enum {
    UNNAMED_MAX = 3, /* enough for a wrapper, its helper and their caller */
    WRAPPERS_SEARCHED = 64,
};

static const char *name_of(const struct frame *frame)
{
    const struct source_call *call = frame_call(frame);
    return call->is_name_guessed ? NULL : call->function;
}

/* The last identifier before the parameters and outside template arguments. */
static const char *own_name(const char *function, size_t *length)
{
    static const char anonymous[] = "(anonymous namespace)";
    const char *name = function, *end = function;
    int depth = 0;
    for (const char *at = function; *at; at++) {
        if (*at == '(' && strncmp(at, anonymous, strlen(anonymous)) == 0)
            at += strlen(anonymous) - 1;
        else if (!depth && (*at == '(' || *at == '[' || *at == '.'))
            break;
        else if (*at == '<' || *at == '>')
            depth += *at == '<' ? 1 : -1;
        else if (!depth && *at == ':')
            name = end = at + 1;
        else if (!depth)
            end = at + 1;
    }
    *length = (size_t)(end - name);
    return name;
}

static bool has_at(const char *name, size_t length, size_t at, const char *word)
{
    return at + strlen(word) <= length && strncasecmp(name + at, word, strlen(word)) == 0;
}

/* Such as zmalloc_usable, PyMem_Calloc, ngx_palloc and Pool::allocate; not allocate_session. */
static bool is_wrapper(const struct frame *frame)
{
    static const char *const anywhere[] = {"malloc", "calloc",  "realloc", "memalign",
                                           "strdup", "strndup", "memdup",  "operator new"};
    static const char *const last[] = {"alloc", "allocate"};
    if (!name_of(frame))
        return false;
    size_t length;
    const char *name = own_name(name_of(frame), &length);
    while (length && isdigit((unsigned char)name[length - 1]))
        length--;
    for (size_t i = 0; i < COUNT_OF(last); i++) {
        if (has_at(name, length, less_or_zero(length, strlen(last[i])), last[i]))
            return true;
    }
    for (size_t at = 0; at < length; at++) {
        for (size_t i = 0; i < COUNT_OF(anywhere); i++) {
            if (tolower((unsigned char)name[at]) == *anywhere[i] &&
                has_at(name, length, at, anywhere[i]))
                return true;
        }
    }
    return false;
}

static bool is_programs(const struct frame *frame)
{
    if (frame->is_gap)
        return false;
    enum code_owner owner = frame_owner(frame);
    return owner == OWNER_PROGRAM || owner == OWNER_MANAGED;
}

/* Its caller is no news if it is a recursion. */
static bool is_repeated(const struct stack *stack, size_t first, size_t at)
{
    for (size_t i = first; i < at; i++) {
        if (stack->frames[i].site->address == stack->frames[at].site->address)
            return true;
    }
    return false;
}

static size_t end_of_unnamed(const struct stack *stack, size_t call)
{
    size_t end = call + 1;
    while (end < stack->count && end - call < UNNAMED_MAX && !name_of(&stack->frames[end - 1]) &&
           is_programs(&stack->frames[end]) && !is_repeated(stack, call, end))
        end++;
    return end;
}

struct allocation_site allocation_site_in(const struct stack *stack)
{
    const struct frame *frames = stack->frames;
    size_t wrapper = SIZE_MAX;
    for (size_t call = 0; call < stack->count; call++) {
        if (!is_programs(&frames[call]))
            continue;
        size_t end = end_of_unnamed(stack, call);
        /* What a wrapper calls is part of it. */
        if (call < WRAPPERS_SEARCHED && is_wrapper(&frames[end - 1]))
            wrapper = call = end - 1;
        else
            return (struct allocation_site){call && wrapper == call - 1 ? wrapper : call, call,
                                            end};
    }
    /* Only wrappers, or only the libraries' own code. */
    size_t call = wrapper == SIZE_MAX ? 0 : wrapper;
    while (call + 1 < stack->count && frames[call].inlined)
        call++;
    return (struct allocation_site){call, call, MIN(call + 1, stack->count)};
}
