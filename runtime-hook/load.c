/* What happens when the library is loaded. Every process pays for this, so it does little. */
#include <errno.h>
#include <unistd.h>

#include "runtime-hook/crash/handler.h"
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
    if (is_enabled()) {
        threads_init();
        handler_install((uint64_t)settings.options.signals);
    }
    errno = saved_errno;
}
