#include "runtime-hook/report/report_lock.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "runtime-hook/sys/sys.h"

enum {
    LARGEST_PAGE_SIZE = 64 * 1024,
    USE_BITS = 2
};

static RARELY_TOUCHED alignas(16) char turn_stack[96 * 1024];
static RARELY_TOUCHED char turn_pages[2 * LARGEST_PAGE_SIZE];

/* The holder's pid and its use, or 0. It has a page to itself, which a fork gets empty. */
static _Atomic uint32_t *holder(void)
{
    uintptr_t start = (uintptr_t)turn_pages;
    return (_Atomic uint32_t *)(start + -start % LARGEST_PAGE_SIZE);
}

static uint32_t as_holder(enum turn_use use)
{
    return (uint32_t)sys_getpid() << USE_BITS | use;
}

bool turn_try(enum turn_use use)
{
    bool forks_are_wiped = SYS(madvise, holder(), LARGEST_PAGE_SIZE, MADV_WIPEONFORK) == 0;
    uint32_t found = atomic_load(holder());
    uint32_t pid = found >> USE_BITS;
    bool is_free = !found;
    if (found && pid != (uint32_t)sys_getpid())
        is_free = !forks_are_wiped || found % (1 << USE_BITS) == TURN_DYING ||
                  SYS(kill, pid, 0) == -ESRCH;
    return is_free && atomic_compare_exchange_strong(holder(), &found, as_holder(use));
}

enum turn_use turn_use_here(void)
{
    uint32_t use = atomic_load(holder()) ^ as_holder(0);
    return use >> USE_BITS ? 0 : use;
}

void turn_end(void)
{
    atomic_store(holder(), 0);
}

void turn_end_dying(void)
{
    atomic_store(holder(), as_holder(TURN_DYING));
}

void turn_call(void (*function)(void *), void *argument)
{
    arch_call_on_stack(turn_stack + sizeof turn_stack, function, argument);
}
