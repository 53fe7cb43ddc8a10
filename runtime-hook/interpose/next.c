#include "runtime-hook/interpose/next.h"

#include <dlfcn.h>
#include <stdatomic.h>

#define NEXT_NAME(name) #name,
static const char names[NEXT_FUNCTION_COUNT][16] = {NEXT_FUNCTIONS(NEXT_NAME)};

static _Atomic(void *) addresses[NEXT_FUNCTION_COUNT];

void next_init(void)
{
    for (enum next_function function = 0; function < NEXT_FUNCTION_COUNT; function++)
        next_function(function);
}

void *next_function(enum next_function function)
{
    void *address = atomic_load(&addresses[function]);
    if (address)
        return address;
    address = dlsym(RTLD_NEXT, names[function]);
    /* Where we were loaded after libc, only a caller that looks us up by hand gets here. */
    if (!address)
        address = dlsym(RTLD_DEFAULT, names[function]);
    atomic_store(&addresses[function], address);
    return address;
}

void *next_if_any(const char *name)
{
    void *address = dlsym(RTLD_NEXT, name);
    if (!address)
        dlerror(); /* the program must not find our error there */
    return address;
}
