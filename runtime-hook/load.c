/* What happens when the library is loaded. Every process pays for this, so it does little. */
#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "protocol/signal_names.h"
#include "runtime-hook/crash/sys.h"
#include "runtime-hook/crash/thread_stop.h"
#include "runtime-hook/interpose/dispositions.h"
#include "runtime-hook/interpose/masks.h"
#include "runtime-hook/interpose/next.h"
#include "runtime-hook/interpose/threads.h"
#include "runtime-hook/settings.h"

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

static uint64_t dump_signals(void)
{
    int64_t chosen = settings.options.dump_signal;
    return (settings.options.dump ? SIGNAL_BIT(SIGURG) : 0) | (chosen ? SIGNAL_BIT(chosen) : 0);
}

/*
 * We run before every other constructor, glibc's own included, so `environ` may not be set yet;
 * glibc then passes it. musl passes nothing, but has set `environ`.
 */
__attribute__((constructor)) static void load(int argc, char **argv, char **environment)
{
    (void)argc;
    (void)argv;
    int saved_errno = errno;
    settings_load(environ ? environ : environment);
    next_init();
    if (is_enabled()) {
        uint64_t signals = (uint64_t)settings.options.signals;
        threads_init();
        dispositions_init(signals | dump_signals());
        if (settings.options.dump)
            thread_stop_install();
        masks_init(settings.options.unblock ? signals & signal_set_faults() : 0);
    }
    errno = saved_errno;
}
