#include "runtime-hook/signals/abort.h"

#include <stdatomic.h>

#include "runtime-hook/state/next.h"
#include "runtime-hook/sys/sys.h"

enum {
    /* The frames of raise() take fewer words than this, and abort() fewer bytes. */
    RAISE_DEPTH_WORDS = 32,
    ABORT_SIZE_MAX = 1024,
};

/* abort() calls libc's raise(), but before glibc 2.34 that name finds libpthread's. */
static bool is_raise(uintptr_t address)
{
    void *alias = next_function_if_known(NEXT_gsignal);
    return (void *)address == (alias ? alias : next_function_if_known(NEXT_raise));
}

/*
 * Looks just above the interrupted frame for the return address of abort's call to raise. An abort
 * that was left by longjmp leaves a stale one about, so once we know its place we look only there.
 */
bool abort_has_raised(const siginfo_t *info, const ucontext_t *context)
{
    static atomic_int known_depth = -1;
    uintptr_t abort_start = (uintptr_t)next_function_if_known(NEXT_abort);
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
            is_raise(arch_call_target(address))) {
            known_depth = i;
            return true;
        }
    }
    return false;
}
