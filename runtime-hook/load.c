/* What happens when the library is loaded. Every process pays for this, so it does little. */
#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "runtime-hook/interpose/dispositions.h"
#include "runtime-hook/interpose/masks.h"
#include "runtime-hook/interpose/seccomp.h"
#include "runtime-hook/interpose/threads.h"
#include "runtime-hook/signals/dispatch.h"
#include "runtime-hook/signals/thread_stop.h"
#include "runtime-hook/state/images.h"
#include "runtime-hook/state/next.h"
#include "runtime-hook/state/published.h"
#include "runtime-hook/state/settings.h"
#include "runtime-hook/state/thread_state.h"
#include "runtime-hook/sys/sandbox.h"

/* Such as a PIE of Go without cgo. Our handlers cannot run on its own thread pointer. */
static bool program_has_no_libc(void)
{
    struct image program;
    image_find_in_program(0, &program);
    return image_segment(&program, PT_INTERP, 0) && !image_dynamic(&program, DT_NEEDED);
}

static bool is_enabled(void)
{
    /* Valgrind reports crashes itself, and takes our way of dying for a bug of its own. */
    if (settings.under_valgrind)
        return false;
    struct winsize size;
    if (settings.options.enable == WHEN_TTY)
        return SYS(ioctl, STDERR_FILENO, TIOCGWINSZ, &size) == 0;
    return settings.options.enable == WHEN_YES;
}

static void start_watching(void)
{
    const struct options *options = &settings.options;
    uint64_t signals = (uint64_t)options->signals;
    uint64_t request = options->dump ? SIGNAL_BIT(REQUEST_SIGNAL) : 0;
    threads_init();
    dispatch_install(signals | request |
                     (options->dump_signal ? SIGNAL_BIT(options->dump_signal) : 0));
    dispatch.may_wrap = true;
    if (dispatch.handled & request)
        dispatch_watch_spare_signal();
    if (request)
        thread_stop_install();
    if (options->unblock)
        masks_init((signals & (SIGNALS_FAULTS | SIGNAL_BIT(SIGABRT))) | request);
    uint64_t deadly_calls = sandbox_deadly_calls;
    if (deadly_calls)
        seccomp_adapt_to(deadly_calls);
}

/*
 * We run before every other constructor, glibc's own included, so `environ` may not be set yet;
 * glibc then passes it. musl passes nothing, but has set `environ`.
 */
__attribute__((constructor)) static void load(int argc, char **argv, char **environment)
{
    (void)argc;
    int saved_errno = errno;
    next_init();
    settings_load(environ ? program_invocation_name : *argv, environ ? environ : environment);
    if (program_has_no_libc())
        return;
    settings.is_enabled = is_enabled() && dispositions_init();
    if (settings.is_enabled)
        start_watching();

    uintptr_t thread_pointer = (uintptr_t)__builtin_thread_pointer();
    published.answers_dumps = settings.is_enabled && settings.options.dump;
    published.thread_facts_offset = (uintptr_t)&thread_state.facts - thread_pointer;
    published.header =
        (struct wire_header){WIRE_MAGIC, WIRE_VERSION, sizeof published, arch_elf_machine};
    errno = saved_errno;
}
