#include "runtime-hook/interpose/seccomp.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "runtime-hook/interpose/masks.h"
#include "runtime-hook/report/output.h"
#include "runtime-hook/signals/dispatch.h"
#include "runtime-hook/state/next.h"
#include "runtime-hook/sys/sandbox.h"
#include "runtime-hook/sys/seventh_word.h"

/* As seccomp(2) numbers them. prctl's are one higher. */
enum {
    SET_STRICT,
    SET_FILTER
};

void seccomp_adapt_to(uint64_t refused)
{
    const uint64_t to_wrap = CALL_BIT(rt_sigaction) | CALL_BIT(rt_sigprocmask);
    const uint64_t to_resend = to_wrap | CALL_BIT(rt_sigreturn) | CALL_BIT(getpid);
    const uint64_t ways_to_send = CALL_BIT(rt_tgsigqueueinfo) | CALL_BIT(tgkill) | CALL_BIT(kill);
    sys_remember_pid();
    output_remember_streams();
    /* A signal that we could not send again must be left to the kernel, unless a fault gives it. */
    bool can_resend = !(refused & to_resend) && (~refused & ways_to_send);
    if (!can_resend || (refused & CALL_BIT(rt_tgsigqueueinfo)))
        masks_stop_hiding();
    if (!can_resend)
        dispatch_narrow(arch_provokable_signals, !(refused & to_wrap));
    /* After a fork, the pid that we remember would be somebody else's. */
    if (refused & CALL_BIT(getpid))
        sandbox_deadly_calls |= ways_to_send | CALL_BIT(rt_sigqueueinfo);
}

/* libseccomp finds out what the kernel supports by passing no program. */
static bool is_readable(const struct filter_program *program)
{
    return !sys_is_unreadable(program) && program->length && program->instructions &&
           !sys_is_unreadable(program->instructions + program->length - 1);
}

/* Before the kernel has the filter, since with TSYNC it holds at once for every thread. */
static struct filter *prepare_for(long mode, const struct filter_program *program)
{
    /* Strict mode allows four calls. To take it for a filter that allows none is safe. */
    static const struct filter_instruction kill_all = {.code = 6};
    if (mode != SET_STRICT && (mode != SET_FILTER || !is_readable(program)))
        return NULL;
    struct filter *filter =
        filter_copy(mode == SET_STRICT ? &(struct filter_program){1, &kill_all} : program);
    seccomp_adapt_to(filter ? sandbox_calls_with(VERDICT_FAILS, filter) : UINT64_MAX);
    if (filter)
        filters_add(filter);
    else
        sandbox_deadly_calls = UINT64_MAX;
    return filter;
}

typedef long any_call(long, long, long, long, long, long, long);

/* An allocator calls syscall() as it starts, which may be inside a dlsym() of ours. */
static long call_unaided(long number, long a, long b, long c, long d, long e, long f)
{
    long result = arch_syscall(&(struct system_call){number, {a, b, c, d, e, f}});
    return (unsigned long)result > -(unsigned long)SMALLEST_PAGE_SIZE ? sys_fail((int)-result)
                                                                      : result;
}

static long finish(struct filter *filter, long result)
{
    if (filter && result == -1)
        filter->length = 0;
    return result;
}

static void *next_syscall(void)
{
    void *next = next_function_if_known(NEXT_syscall);
    return next ? next : (void *)call_unaided;
}

/* Neither call that installs a filter has more arguments than these. */
__attribute__((noinline)) static long install(long number, long a, long b, long c, long d, long e)
{
    struct filter *filter = prepare_for(number == SYS_prctl ? b - 1 : (int)a, (void *)c);
    return finish(filter, ((any_call *)next_syscall())(number, a, b, c, d, e, 0));
}

/* Both are variadic in name only: every CPU that we support passes the words alike. */
typedef long passed_call(long, long, long, long, long, long AND_SEVENTH(long));
EXPORT passed_call interposed_syscall __asm__("syscall");
long interposed_syscall(long number, long a, long b, long c, long d, long e AND_SEVENTH(long f))
{
    bool is_by_prctl = number == SYS_prctl && (int)a == PR_SET_SECCOMP;
    /* libseccomp probes for this call by asking for strict mode with a flag, which must fail. */
    if (!is_by_prctl && (number != SYS_seccomp || ((int)a == SET_STRICT && (int)b)))
        return ((passed_call *)next_syscall())(number, a, b, c, d, e AND_SEVENTH(f));
    return install(number, a, b, c, d, e);
}

EXPORT int interposed_prctl(int option, long a, long b, long c, long d) __asm__("prctl");
int interposed_prctl(int option, long a, long b, long c, long d)
{
    struct filter *filter = option == PR_SET_SECCOMP ? prepare_for(a - 1, (void *)b) : NULL;
    __typeof__(&prctl) next = next_function_if_known(NEXT_prctl);
    return (int)finish(filter, next ? next(option, a, b, c, d)
                                    : call_unaided(SYS_prctl, option, a, b, c, d, 0));
}
