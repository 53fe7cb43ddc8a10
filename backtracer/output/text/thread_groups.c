#include "backtracer/output/text/thread_groups.h"

#include "backtracer/base/alloc.h"

static uint64_t origin_of(const struct report_thread *thread)
{
    const struct frame *origin = stack_origin(&thread->origin);
    return origin ? origin->site->address : 0;
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

static uint64_t hash_of(const struct report_thread *thread)
{
    const struct stack *stack = &thread->stack;
    uint64_t hash = mix(mix(1, origin_of(thread)), (uint64_t)thread->waits_for);
    for (size_t i = 0; i < stack->count; i++)
        hash = mix(mix(hash, stack->frames[i].site->address + frame_span(&stack->frames[i])),
                   stack->frames[i].trust);
    return hash;
}

/* By address, because the frames of a report that was read back do not share their sites. */
static bool are_alike(const struct report_thread *one, const struct report_thread *other)
{
    const struct stack *a = &one->stack, *b = &other->stack;
    if (origin_of(one) != origin_of(other) || a->count != b->count ||
        one->waits_for != other->waits_for)
        return false;
    for (size_t i = 0; i < a->count; i++) {
        if (a->frames[i].site->address != b->frames[i].site->address ||
            frame_span(&a->frames[i]) != frame_span(&b->frames[i]) ||
            a->frames[i].trust != b->frames[i].trust)
            return false;
    }
    return true;
}

struct group_member *thread_groups_find(const struct view *view)
{
    size_t count = view_thread_count(view);
    struct group_member *members = alloc_zeroed(count, sizeof *members);
    CLEANUP(address_table_deinit) struct address_table firsts = {0};
    for (size_t i = 0; i < count; i++) {
        struct group_member *member = &members[i];
        const struct report_thread *thread = view->report->threads[i];
        *member = (struct group_member){thread, .group_size = 1, .last = member};
        if (i == 0 || view_shows_registers(view, thread))
            continue;
        uint64_t hash = hash_of(thread);
        struct group_member *first = address_table_get(&firsts, hash);
        if (!first || !are_alike(first->thread, thread)) {
            address_table_put(&firsts, hash, member);
            continue;
        }
        *member = (struct group_member){thread};
        first->last->next = member;
        first->last = member;
        first->group_size++;
    }
    return members;
}
