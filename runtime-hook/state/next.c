#include "runtime-hook/state/next.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "runtime-hook/state/own_code.h"

#define NEXT_NAME(name) #name,
const char next_names[NEXT_FUNCTION_COUNT][16] = {NEXT_FUNCTIONS(NEXT_NAME)};

static _Atomic(void *) addresses[NEXT_FUNCTION_COUNT];
static atomic_bool is_complete;

void next_init(void)
{
    for (enum next_function function = 0; function < NEXT_FUNCTION_COUNT; function++)
        next_function(function);
    is_complete = true;
}

/*
 * Before glibc 2.36, RTLD_NEXT finds a function's first version. That of posix_spawn gives any file
 * to a shell, and that of timer_create has another type for a timer.
 */
static void *current_version(enum next_function function, void *address)
{
#if defined(__GLIBC__) && defined(__x86_64__)
#pragma weak dlvsym /* musl lacks it, and its programs inherit this preload too */
    static const char versions[NEXT_FUNCTION_COUNT][12] = {
        [NEXT_posix_spawn] = "GLIBC_2.15",
        [NEXT_posix_spawnp] = "GLIBC_2.15",
        [NEXT_timer_create] = "GLIBC_2.3.3",
    };
    const char *name = next_names[function];
    if (dlvsym && *versions[function] && address == dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5"))
        return dlvsym(RTLD_NEXT, name, versions[function]);
#endif
    (void)function;
    return address;
}

static void *look_up(enum next_function function)
{
    void *address = dlsym(RTLD_NEXT, next_names[function]);
    if (address)
        return current_version(function, address);
    /* Where we were loaded after libc, only a caller that looks us up by hand gets here. */
    address = dlsym(RTLD_DEFAULT, next_names[function]);
    dlerror(); /* the program must not find our error there */
    return is_own_code(address) ? NULL : address;
}

__attribute__((noinline)) static void *look_up_and_keep(enum next_function function)
{
    void *address = look_up(function);
    addresses[function] = address;
    return address;
}

void *next_function(enum next_function function)
{
    void *address = addresses[function];
    return address || is_complete ? address : look_up_and_keep(function);
}

void *next_function_if_known(enum next_function function)
{
    return addresses[function];
}
