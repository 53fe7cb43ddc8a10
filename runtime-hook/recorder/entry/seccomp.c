/*
 * prctl() and syscall(), through which a program installs its seccomp filters. The recorder keeps
 * copies as the hook does, so that SYS() makes no call that one of them would kill.
 */
#include <sys/prctl.h>

#include "runtime-hook/recorder/base/published.h"
#include "runtime-hook/recorder/entry/start.h"
#include "runtime-hook/sys/sandbox.h"
#include "runtime-hook/sys/seventh_word.h"
#include "runtime-hook/sys/sys.h"

/* As seccomp(2) numbers them. prctl's are one higher. */
enum {
    SET_STRICT,
    SET_FILTER
};

typedef long any_call(long, long, long, long, long, long, long);

static _Atomic uintptr_t next_syscall, next_prctl;

static any_call *next(_Atomic uintptr_t *known, const char *name)
{
    if (!PEEK(known))
        *known = start_next_function(name);
    return (any_call *)PEEK(known);
}

__attribute__((constructor)) static void find_next(void)
{
    next(&next_syscall, "syscall");
    next(&next_prctl, "prctl");
}

/* Before the kernel has the filter, since with TSYNC it holds at once for every thread. */
static struct filter *prepare_for(long mode, const struct filter_program *program)
{
    static const struct filter_instruction kill_all = {.code = 6};
    static const struct filter_program strict = {1, &kill_all};
    if (mode == SET_STRICT)
        program = &strict;
    else if (mode != SET_FILTER || sys_is_unreadable(program) || !program->length ||
             !program->instructions ||
             sys_is_unreadable(program->instructions + program->length - 1))
        return NULL;
    struct filter *filter = filter_copy(program);
    if (filter)
        filters_add(filter);
    else
        sandbox_deadly_calls = UINT64_MAX;
    return filter;
}

static long finish(struct filter *filter, long result)
{
    if (filter && result == -1)
        filter->length = 0;
    return result;
}

typedef long passed_call(long, long, long, long, long, long AND_SEVENTH(long));
EXPORT passed_call interposed_syscall __asm__("syscall");
long interposed_syscall(long number, long a, long b, long c, long d, long e AND_SEVENTH(long f))
{
    any_call *real = next(&next_syscall, "syscall");
    bool is_by_prctl = number == SYS_prctl && (int)a == PR_SET_SECCOMP;
    /* libseccomp probes for this call by asking for strict mode with a flag, which must fail. */
    if (!is_by_prctl && (number != SYS_seccomp || ((int)a == SET_STRICT && (int)b)))
        return ((passed_call *)(void *)real)(number, a, b, c, d, e AND_SEVENTH(f));
    struct filter *filter = prepare_for(is_by_prctl ? b - 1 : (int)a, (void *)c);
    return finish(filter, real(number, a, b, c, d, e, 0));
}

EXPORT int interposed_prctl(int option, long a, long b, long c, long d) __asm__("prctl");
int interposed_prctl(int option, long a, long b, long c, long d)
{
    struct filter *filter = option == PR_SET_SECCOMP ? prepare_for(a - 1, (void *)b) : NULL;
    return (int)finish(filter, (int)next(&next_prctl, "prctl")(option, a, b, c, d, 0, 0));
}
