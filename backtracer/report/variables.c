#include "backtracer/report/variables.h"

#include <string.h>

#include "protocol/options.h"

void variables_add_list(struct stack *stack, struct arena *arena, struct variable_list list)
{
    size_t count = stack->variable_list_count;
    if (!(count & (count - 1))) {
        struct variable_list *larger = arena_alloc(arena, MAX(1, 2 * count) * sizeof list);
        stack->variable_lists =
            count ? memcpy(larger, stack->variable_lists, count * sizeof list) : larger;
    }
    stack->variable_lists[stack->variable_list_count++] = list;
}

static bool is_same_text(const char *one, const char *other)
{
    return one && other ? strcmp(one, other) == 0 : one == other;
}

static int compare_lists(const void *a, const void *b)
{
    const struct variable_list *first = a, *second = b;
    int order = COMPARE(first->index, second->index);
    return order ? order : COMPARE(second->depth, first->depth);
}

/* The reader looks a frame up by its address alone, and cannot choose among folded functions. */
static bool is_same_function(const struct site *read, const struct site *shown)
{
    if (shown->sharers.count || shown->lacks_own_dwarf)
        return false;
    return read == shown || (read->call_count && read->call_count == shown->call_count &&
                             is_same_text(read->calls[read->call_count - 1].function,
                                          shown->calls[shown->call_count - 1].function));
}

const struct variable_list *variables_of(const struct stack *stack, const struct frame *frame)
{
    if (!stack->variable_list_count || frame->is_gap || frame->site->script)
        return NULL;
    struct variable_list key = {.index = frame->index, .depth = frame->depth};
    const struct variable_list *list =
        bsearch(&key, stack->variable_lists, stack->variable_list_count, sizeof key, compare_lists);
    return list && !frame->is_tail_call && is_same_function(list->site, frame->site) ? list : NULL;
}

bool variable_is_shown(const struct variable *variable, int64_t wanted)
{
    return wanted == VARIABLES_ALL || (wanted == VARIABLES_ARGUMENTS && variable->is_argument);
}

/* Moves `*at` past the next one that is shown. NULL at the end. */
static const struct variable *next_shown(const struct variable_list *list, size_t *at,
                                         int64_t wanted)
{
    while (list && *at < list->count) {
        const struct variable *variable = &list->all[(*at)++];
        if (variable_is_shown(variable, wanted))
            return variable;
    }
    return NULL;
}

bool variable_lists_match(const struct variable_list *one, const struct variable_list *other,
                          int64_t wanted)
{
    for (size_t i = 0, j = 0;;) {
        const struct variable *a = next_shown(one, &i, wanted), *b = next_shown(other, &j, wanted);
        if (!a || !b)
            return a == b;
        if (!is_same_text(a->name, b->name) || !is_same_text(a->value, b->value) ||
            a->is_unreadable != b->is_unreadable)
            return false;
    }
}

uint64_t variables_hash(const struct stack *stack, int64_t wanted)
{
    uint64_t hash = 0;
    for (size_t i = 0; stack->variable_list_count && i < stack->count; i++) {
        const struct variable_list *list = variables_of(stack, &stack->frames[i]);
        const struct variable *variable;
        for (size_t at = 0; (variable = next_shown(list, &at, wanted));) {
            for (const char *text = variable->value; text && *text; text++)
                hash = hash * 31 + (unsigned char)*text;
        }
    }
    return hash;
}

bool variables_match(const struct stack *one, const struct stack *other, int64_t wanted)
{
    if (!one->variable_list_count && !other->variable_list_count)
        return true;
    for (size_t i = 0; i < MIN(one->count, other->count); i++) {
        if (!variable_lists_match(variables_of(one, &one->frames[i]),
                                  variables_of(other, &other->frames[i]), wanted))
            return false;
    }
    return true;
}
