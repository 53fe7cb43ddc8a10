#include "runtime-hook/report/report_lock.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "runtime-hook/sys/sys.h"

enum {
    LARGEST_PAGE_SIZE = 64 * 1024,
    USE_BITS = 2
};

static RARELY_TOUCHED alignas(16) char report_stack[96 * 1024];
static RARELY_TOUCHED char lock_pages[2 * LARGEST_PAGE_SIZE];

/* The holder's pid and its use, or 0. It has a page to itself, which a fork gets empty. */
static _Atomic uint32_t *holder(void)
{
    uintptr_t start = (uintptr_t)lock_pages;
    return (_Atomic uint32_t *)(start + -start % LARGEST_PAGE_SIZE);
}

static uint32_t as_holder(enum report_lock_use use)
{
    return (uint32_t)sys_getpid() << USE_BITS | use;
}

bool report_lock_try(enum report_lock_use use)
{
    bool forks_are_wiped = SYS(madvise, holder(), LARGEST_PAGE_SIZE, MADV_WIPEONFORK) == 0;
    uint32_t found = atomic_load(holder());
    uint32_t pid = found >> USE_BITS;
    bool is_free = !found;
    if (found && pid != (uint32_t)sys_getpid())
        is_free = !forks_are_wiped || found % (1 << USE_BITS) == LOCKED_BY_DYING ||
                  SYS(kill, pid, 0) == -ESRCH;
    return is_free && atomic_compare_exchange_strong(holder(), &found, as_holder(use));
}

enum report_lock_use report_lock_use_here(void)
{
    uint32_t use = atomic_load(holder()) ^ as_holder(0);
    return use >> USE_BITS ? 0 : use;
}

void report_lock_release(void)
{
    atomic_store(holder(), 0);
}

void report_lock_release_dying(void)
{
    atomic_store(holder(), as_holder(LOCKED_BY_DYING));
}

void report_lock_call_on_stack(void (*function)(void *), void *argument)
{
    arch_call_on_stack(report_stack + sizeof report_stack, function, argument);
}
