#include "backtracer/output/trackers/thread_ranking.h"

#include "backtracer/base/alloc.h"
#include "backtracer/report/fingerprint_marks.h"

enum rank {
    RANK_FIRST,
    RANK_HOLDER,
    RANK_MAIN,
    RANK_NEW_AND_ACTIVE,
    RANK_NEW,
    RANK_REPEATED,
    RANK_COUNT
};

static uint64_t hash_of(const struct stack *stack)
{
    uint64_t hash = FNV_OFFSET;
    for (size_t i = 0; i < stack->count; i++) {
        const struct frame *frame = &stack->frames[i];
        hash = fnv_add_number(hash, frame->site->address + frame_call(frame)->line);
        hash = fnv_add_text(hash, frame->site->script ? frame_call(frame)->function : NULL);
    }
    return hash;
}

static enum rank rank_of(const struct report *report, struct report_thread *thread,
                         const struct address_table *holders, struct address_table *stacks)
{
    uint64_t hash = hash_of(&thread->stack);
    bool is_new = !address_table_get(stacks, hash);
    address_table_put(stacks, hash, thread);
    if (thread == report->threads[0])
        return RANK_FIRST;
    if (thread->holds_interpreter_lock || address_table_get(holders, (uint32_t)thread->tid))
        return RANK_HOLDER;
    if (thread->tid == report->pid)
        return RANK_MAIN;
    if (!is_new)
        return RANK_REPEATED;
    return thread->waits_for || thread->state == STATE_RUNNING ? RANK_NEW_AND_ACTIVE : RANK_NEW;
}

size_t *thread_ranking_of(const struct view *view)
{
    const struct report *report = view->report;
    size_t count = view_thread_count(view);
    CLEANUP(address_table_deinit) struct address_table holders = {0};
    CLEANUP(address_table_deinit) struct address_table stacks = {0};
    for (size_t i = 0; i < count; i++) {
        if (report->threads[i]->waits_for)
            address_table_put(&holders, (uint32_t)report->threads[i]->waits_for,
                              report->threads[i]);
    }
    AUTO_FREE enum rank *ranks = alloc_zeroed(count, sizeof *ranks);
    for (size_t i = 0; i < count; i++)
        ranks[i] = rank_of(report, report->threads[i], &holders, &stacks);

    size_t *order = alloc_zeroed(count, sizeof *order), *next = order;
    for (enum rank rank = RANK_FIRST; rank < RANK_COUNT; rank++) {
        for (size_t i = 0; i < count; i++) {
            if (ranks[i] == rank)
                *next++ = i;
        }
    }
    return order;
}
