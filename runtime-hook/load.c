/* What happens when the library is loaded. Every process pays for this, so it does little. */
#include <errno.h>
#include <unistd.h>

#include "protocol/signal_names.h"
#include "runtime-hook/interpose/dispositions.h"
#include "runtime-hook/interpose/masks.h"
#include "runtime-hook/interpose/next.h"
#include "runtime-hook/interpose/threads.h"
#include "runtime-hook/settings.h"

static bool is_enabled(void)
{
    if (settings.options.enable == WHEN_TTY)
        return isatty(STDERR_FILENO);
    return settings.options.enable == WHEN_YES;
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
        dispositions_init(signals);
        masks_init(settings.options.unblock ? signals & signal_set_faults() : 0);
    }
    errno = saved_errno;
}
