/* A shared AddressSanitizer runtime refuses to start behind a preload, unless it is told this. */
#include "runtime-hook/state/next.h"

EXPORT const char *__asan_default_options(void);

const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
