#include "runtime-hook/api/records.h"

#include "runtime-hook/sys/sys.h"

#define LOCK_RETRY_INTERVAL (MILLISECONDS(1) / 50)

void *records_map_once(_Atomic(void *) *place, size_t size)
{
    void *found = atomic_load(place);
    if (found)
        return found;
    void *mapped = sys_map_zeros(size);
    if (!mapped) {
        sys_fail(ENOMEM);
        return NULL;
    }
    if (atomic_compare_exchange_strong(place, &found, mapped))
        return mapped;
    SYS(munmap, mapped, size);
    return found;
}

void records_copy_label(char label[WIRE_LABEL_SIZE], const char *text)
{
    size_t length = 0;
    for (; text && text[length] && length < WIRE_LABEL_SIZE - 1; length++)
        label[length] = text[length];
    label[length] = '\0';
    if (text && text[length])
        __builtin_memcpy(label + WIRE_LABEL_SIZE - sizeof "...", "...", sizeof "...");
}

bool records_lock(_Atomic int32_t *lock)
{
    int32_t self = sys_gettid();
    for (int32_t holder = 0; !atomic_compare_exchange_strong(lock, &holder, self);) {
        if (holder == self) {
            sys_fail(EDEADLK);
            return false;
        }
        if (holder && !sys_thread_is_gone(holder)) {
            sys_sleep(LOCK_RETRY_INTERVAL);
            holder = 0;
        }
    }
    return true;
}

void records_unlock(_Atomic int32_t *lock)
{
    atomic_store_explicit(lock, 0, memory_order_release);
}
