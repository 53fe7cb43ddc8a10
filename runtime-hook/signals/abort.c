#include "runtime-hook/signals/abort.h"

#include <stdatomic.h>

#include "runtime-hook/sys/sys.h"

enum {
    /* The frames of raise() take fewer words than this, and abort() fewer bytes. */
    RAISE_DEPTH_WORDS = 32,
    ABORT_SIZE_MAX = 1024,
};

static uintptr_t abort_start;
static uintptr_t raise_start;

void abort_init(const void *libc_abort, const void *libc_raise)
{
    abort_start = (uintptr_t)libc_abort;
    raise_start = (uintptr_t)libc_raise;
}

/*
 * Looks just above the interrupted frame for the return address of abort's call to raise. An abort
 * that was left by longjmp leaves a stale one about, so once we know its place we look only there.
 */
bool abort_has_raised(const siginfo_t *info, const ucontext_t *context)
{
    static atomic_int known_depth = -1;
    if (info->si_signo != SIGABRT || info->si_code != SI_TKILL || info->si_pid != sys_getpid() ||
        !abort_start)
        return false;
    const uintptr_t *words = (const uintptr_t *)arch_sp(context);
    for (int i = 0; i < RAISE_DEPTH_WORDS; i++) {
        bool starts_page = i == 0 || (uintptr_t)&words[i] % SMALLEST_PAGE_SIZE == 0;
        if (starts_page && !sys_is_readable(&words[i]))
            break;
        uintptr_t address = words[i] & arch_return_address_mask();
        if ((known_depth < 0 || known_depth == i) && address - abort_start < ABORT_SIZE_MAX &&
            arch_call_target(address) == raise_start) {
            known_depth = i;
            return true;
        }
    }
    return false;
}
