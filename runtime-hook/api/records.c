#include "runtime-hook/api/records.h"

#include <sys/mman.h>

#include "runtime-hook/crash/sys.h"

#define LOCK_RETRY_INTERVAL (MILLISECONDS(1) / 50)

void *records_map_once(_Atomic(void *) *place, size_t size)
{
    void *found = atomic_load(place);
    if (found)
        return found;
    void *mapped = sys_map(size, PROT_READ | PROT_WRITE, 0);
    if (!mapped) {
        errno = ENOMEM;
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
            errno = EDEADLK;
            return false;
        }
        if (holder && SYS(tgkill, sys_getpid(), holder, 0) != -ESRCH) {
            sys_sleep(sys_now() + LOCK_RETRY_INTERVAL);
            holder = 0;
        }
    }
    return true;
}
