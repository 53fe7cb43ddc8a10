#include "runtime-hook/interpose/next.h"

#include <dlfcn.h>
#include <stdatomic.h>

static const char names[NEXT_FUNCTION_COUNT][16] = {
    [NEXT_pthread_create] = "pthread_create",
};

static _Atomic(void *) addresses[NEXT_FUNCTION_COUNT];

void *next_function(enum next_function function)
{
    void *address = atomic_load(&addresses[function]);
    if (!address) {
        address = dlsym(RTLD_NEXT, names[function]);
        atomic_store(&addresses[function], address);
    }
    return address;
}
