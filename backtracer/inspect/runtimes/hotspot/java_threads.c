#include "backtracer/inspect/runtimes/hotspot/java_threads.h"

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"

enum {
    ANONYMOUS_OWNER = 1, /* it has the object on its stack of locks, and has not yet noticed */
    LOCKS_MAX = 8,
};

static bool is_on_stack(const struct java_thread *thread, uint64_t address)
{
    return address >= thread->stack_start && address < thread->stack_end;
}

/* Not by the id that the VM has, which is that of its own PID namespace. */
static void add(struct java_threads *list, const struct hotspot_vm *vm,
                const struct threads *threads, uint64_t address)
{
    uint64_t base = hotspot_pointer(vm, address, VM_THREAD_STACK_BASE);
    uint64_t size = hotspot_pointer(vm, address, VM_THREAD_STACK_SIZE);
    uint64_t pthread =
        hotspot_pointer(vm, hotspot_pointer(vm, address, VM_THREAD_OS), VM_OS_PTHREAD);
    struct java_thread java = {address, less_or_zero(base, size), base};
    for (size_t i = 0; i < threads->count && !java.tid; i++) {
        const struct thread *thread = &threads->all[i];
        if ((pthread && thread->thread_pointer == pthread) ||
            is_on_stack(&java, thread->registers.values[arch.sp]))
            java.tid = thread->tid;
    }
    list->all = alloc_grow(list->all, &list->capacity, list->count + 1, sizeof java);
    list->all[list->count++] = java;
}

void java_threads_read(struct java_threads *list, const struct hotspot_vm *vm,
                       const struct threads *threads)
{
    uint64_t head = hotspot_pointer(vm, 0, VM_THREADS);
    if (vm->version < 17) {
        for (; head && list->count < THREADS_MAX; head = hotspot_pointer(vm, head, VM_THREAD_NEXT))
            add(list, vm, threads, head);
        return;
    }
    uint64_t count = hotspot_field(vm, head, VM_THREADS_LENGTH, 4);
    uint64_t data = hotspot_pointer(vm, head, VM_THREADS_DATA);
    for (size_t i = 0; i < MIN(count, THREADS_MAX); i++) {
        uint64_t address = hotspot_number(vm, data + 8 * i, 8);
        if (!address)
            break;
        add(list, vm, threads, address);
    }
}

void java_threads_deinit(struct java_threads *list)
{
    free(list->all);
}

const struct java_thread *java_threads_find(const struct java_threads *list, int32_t tid)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->all[i].tid == tid)
            return &list->all[i];
    }
    return NULL;
}

static bool has_locked(const struct hotspot_vm *vm, uint64_t thread, uint64_t object)
{
    uint64_t locks = thread + vm->facts[VM_THREAD_LOCKS];
    uint64_t top = thread + hotspot_field(vm, locks, VM_LOCKS_TOP, 4);
    uint64_t slot = locks + vm->facts[VM_LOCKS_BASE];
    for (int i = 0; object && i < LOCKS_MAX && slot < top; i++, slot += 8) {
        if (hotspot_number(vm, slot, 8) == object)
            return true;
    }
    return false;
}

static bool owns(const struct hotspot_vm *vm, const struct java_thread *thread, uint64_t monitor,
                 uint64_t owner)
{
    if (owner == ANONYMOUS_OWNER && vm->version >= 21)
        return has_locked(vm, thread->address,
                          hotspot_number(vm, hotspot_pointer(vm, monitor, VM_MONITOR_OBJECT), 8));
    if (vm->version >= 25)
        return owner == hotspot_pointer(vm, thread->address, VM_THREAD_OWNER_ID);
    return owner == thread->address || is_on_stack(thread, owner);
}

int32_t java_threads_blocker(const struct java_threads *list, const struct hotspot_vm *vm,
                             const struct java_thread *waiter)
{
    uint64_t monitor = hotspot_pointer(vm, waiter->address, VM_THREAD_MONITOR);
    uint64_t owner = monitor ? hotspot_pointer(vm, monitor, VM_MONITOR_OWNER) : 0;
    for (size_t i = 0; owner && i < list->count; i++) {
        if (owns(vm, &list->all[i], monitor, owner))
            return &list->all[i] == waiter ? 0 : list->all[i].tid; /* it has just got it */
    }
    return 0;
}
