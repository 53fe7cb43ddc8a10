#include "runtime-hook/interpose/unloading.h"

#include <dlfcn.h>

#include "runtime-hook/state/next.h"

_Atomic uint64_t unloading_count;

EXPORT int dlclose(void *library)
{
    unloading_count++;
    int result = NEXT(dlclose)(library);
    unloading_count += UNLOADING_STEP - 1;
    return result;
}
