#include "runtime-hook/state/thread_slots.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "runtime-hook/sys/sys.h"

enum {
    SLOTS_PER_SLAB = 16,
    ALL_TAKEN = (1 << SLOTS_PER_SLAB) - 1,
    /* We need little. But Go takes over a stack that it finds, and gives its own this much. */
    STACK_ROOM = 32 * 1024,
};

/*
 * Sits above its slots' stacks, in the same mapping, which has one guard page at the bottom. A
 * guard for each stack would take two more of the process's mappings, or else lie within one that
 * the memory map lists as accessible.
 */
struct slot_slab {
    struct slot_slab *next;
    struct wire_span mapping;
    atomic_uint taken;
    struct thread_slot slots[SLOTS_PER_SLAB];
};

/* LeakSanitizer's. It does not look into memory that came from mmap. */
__attribute__((weak)) void __lsan_register_root_region(const void *start, size_t size);

size_t signal_stack_size;
static size_t page_size;
static _Atomic(struct slot_slab *) slabs;
static struct wire_span first_mapping;

/* Returns the start of `size` bytes above a guard page, or NULL. */
static char *map_guarded(size_t size)
{
    char *mapping = sys_map(page_size + size, PROT_NONE, MAP_NORESERVE | MAP_STACK);
    if (!mapping)
        return NULL;
    if (signal_stack_size < size) {
        /* With huge pages, one signal would make many stacks resident. */
        SYS(madvise, mapping, page_size + size, MADV_NOHUGEPAGE);
        /* Only a locked mapping refuses this. It would be filled once it is writable. */
        if (SYS(madvise, mapping, page_size, MADV_DONTNEED) == -EINVAL)
            SYS(munlock, mapping, page_size + size);
    }
    if (SYS(mprotect, mapping + page_size, size, PROT_READ | PROT_WRITE) == 0)
        return mapping + page_size;
    SYS(munmap, mapping, page_size + size);
    return NULL;
}

char *thread_slots_init(void)
{
    page_size = getauxval(AT_PAGESZ);
    signal_stack_size = (STACK_ROOM + getauxval(AT_MINSIGSTKSZ) + page_size - 1) & -page_size;
    char *stack = map_guarded(signal_stack_size);
    if (stack)
        first_mapping =
            (struct wire_span){(uintptr_t)stack - page_size, page_size + signal_stack_size};
    return stack;
}

static struct thread_slot *take_from(struct slot_slab *slab)
{
    unsigned taken = atomic_load(&slab->taken);
    while (taken != ALL_TAKEN) {
        int index = __builtin_ctz(~taken);
        if (!atomic_compare_exchange_weak(&slab->taken, &taken, taken | 1U << index))
            continue;

        struct thread_slot *slot = &slab->slots[index];
        /* The thread's argument may have no other pointer to it. */
        if (!slot->slab && __lsan_register_root_region)
            __lsan_register_root_region(&slot->argument, sizeof slot->argument);
        slot->signal_stack = (char *)slab - (size_t)(index + 1) * signal_stack_size;
        slot->slab = slab;
        return slot;
    }
    return NULL;
}

static struct thread_slot *take_from_new_slab(void)
{
    size_t stacks_size = SLOTS_PER_SLAB * signal_stack_size;
    size_t size = (stacks_size + sizeof(struct slot_slab) + page_size - 1) & -page_size;
    char *stacks = map_guarded(size);
    if (!stacks)
        return NULL;
    struct slot_slab *slab = (struct slot_slab *)(stacks + stacks_size);
    slab->mapping = (struct wire_span){(uintptr_t)stacks - page_size, page_size + size};
    struct thread_slot *slot = take_from(slab);
    slab->next = atomic_load(&slabs);
    while (!atomic_compare_exchange_weak(&slabs, &slab->next, slab))
        continue;
    return slot;
}

static void release_abandoned(struct slot_slab *slab)
{
    for (struct thread_slot *slot = slab->slots; slot < slab->slots + SLOTS_PER_SLAB; slot++) {
        int32_t tid = slot->tid;
        /* After a fork, the thread that lives on has another id. */
        if (tid && slot->is_unattended && SYS(kill, tid, 0) == -ESRCH &&
            atomic_compare_exchange_strong(&slot->tid, &tid, 0))
            thread_slot_release(slot);
    }
}

struct thread_slot *thread_slot_acquire(void)
{
    for (int round = 0; round < 2; round++) {
        for (struct slot_slab *slab = atomic_load(&slabs); slab; slab = slab->next) {
            if (round)
                release_abandoned(slab);
            struct thread_slot *slot = take_from(slab);
            if (slot)
                return slot;
        }
    }
    return take_from_new_slab();
}

void thread_slot_release(struct thread_slot *slot)
{
    slot->tid = 0;
    slot->argument = NULL;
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

uintptr_t thread_slots_skip(uintptr_t address)
{
    const struct wire_span *mapping = &first_mapping;
    for (struct slot_slab *slab = atomic_load(&slabs); address - mapping->address >= mapping->size;
         slab = slab->next) {
        if (!slab)
            return address;
        mapping = &slab->mapping;
    }
    return mapping->address + mapping->size;
}

void thread_slots_unlock(void)
{
    SYS(munlock, first_mapping.address, first_mapping.size);
    for (struct slot_slab *slab = atomic_load(&slabs); slab; slab = slab->next)
        SYS(munlock, slab->mapping.address, slab->mapping.size);
}
