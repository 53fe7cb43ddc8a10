#include "runtime-hook/thread_slots.h"

#include "runtime-hook/stack_memory.h"

enum {
    SLOTS_PER_SLAB = 8,
    ALL_TAKEN = (1 << SLOTS_PER_SLAB) - 1,
};

/* Sits above its slots' stacks, in the same mapping, where an overflow cannot reach it. */
struct slot_slab {
    struct slot_slab *next;
    atomic_uint taken;
    struct thread_slot slots[SLOTS_PER_SLAB];
};

static _Atomic(struct slot_slab *) slabs;
static size_t span;
static size_t page_size;

void thread_slots_init(size_t stack_span, size_t system_page_size)
{
    span = stack_span;
    page_size = system_page_size;
}

static struct thread_slot *take_from(struct slot_slab *slab)
{
    unsigned taken = atomic_load(&slab->taken);
    while (taken != ALL_TAKEN) {
        int index = __builtin_ctz(~taken);
        if (!atomic_compare_exchange_weak(&slab->taken, &taken, taken | 1U << index))
            continue;

        struct thread_slot *slot = &slab->slots[index];
        if (!slot->slab) {
            char *bottom = (char *)slab - (size_t)(index + 1) * span;
            stack_memory_guard(bottom, page_size);
            slot->signal_stack = stack_memory_span(bottom, span, page_size);
            slot->slab = slab;
        }
        return slot;
    }
    return NULL;
}

static struct thread_slot *take_from_new_slab(void)
{
    size_t stacks_size = (size_t)SLOTS_PER_SLAB * span;
    char *mapping = stack_memory_map(stacks_size + sizeof(struct slot_slab), page_size);
    if (!mapping)
        return NULL;
    struct slot_slab *slab = (struct slot_slab *)(mapping + stacks_size);
    struct thread_slot *slot = take_from(slab);
    slab->next = atomic_load(&slabs);
    while (!atomic_compare_exchange_weak(&slabs, &slab->next, slab))
        continue;
    return slot;
}

struct thread_slot *thread_slot_acquire(void)
{
    for (struct slot_slab *slab = atomic_load(&slabs); slab; slab = slab->next) {
        struct thread_slot *slot = take_from(slab);
        if (slot)
            return slot;
    }
    return take_from_new_slab();
}

void thread_slot_release(struct thread_slot *slot)
{
    atomic_store(&slot->tid, 0);
    atomic_fetch_and(&slot->slab->taken, ~(1U << (slot - slot->slab->slots)));
}

void thread_slots_visit(void (*visit)(int32_t tid, void *argument), void *argument)
{
    for (struct slot_slab *slab = atomic_load(&slabs); slab; slab = slab->next) {
        for (int i = 0; i < SLOTS_PER_SLAB; i++) {
            int32_t tid = atomic_load(&slab->slots[i].tid);
            if (tid)
                visit(tid, argument);
        }
    }
}
