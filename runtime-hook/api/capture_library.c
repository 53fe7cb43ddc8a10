#include "runtime-hook/api/capture_library.h"

#include <dlfcn.h>
#include <stdatomic.h>

#include "runtime-hook/sys/line.h"
#include "runtime-hook/sys/sys.h"

/* A load also fails for want of descriptors or memory, but to search for it again is slow. */
#define RETRY_INTERVAL MILLISECONDS(100)

enum {
    UNWIND_UNSPECIFIED_ERROR = -1
};

typedef int memory_accessor(void *space, uintptr_t address, uintptr_t *word, int is_write,
                            void *argument);

/* How unw_accessors_t begins. The hook is built without libunwind's headers. */
struct accessors {
    void (*for_unwind_tables[3])(void);
    _Atomic(memory_accessor *) access_memory;
};

_Thread_local volatile struct capture_in_progress capture_in_progress;

/* It still serves a program that uses libunwind itself. */
static _Atomic(memory_accessor *) library_accessor;

static bool is_readable(uintptr_t address)
{
    if (address >= (uintptr_t)__builtin_frame_address(0) && address < capture_in_progress.frame)
        return true;
    uintptr_t page = capture_in_progress.readable_page;
    if (page && address - page <= SMALLEST_PAGE_SIZE - sizeof address)
        return true;
    if (!sys_is_readable((const void *)address))
        return false;
    capture_in_progress.readable_page = address - address % SMALLEST_PAGE_SIZE;
    return true;
}

static int access_memory(void *space, uintptr_t address, uintptr_t *word, int is_write,
                         void *argument)
{
    if (is_write || !capture_in_progress.frame)
        return library_accessor(space, address, word, is_write, argument);
    if (!is_readable(address))
        return UNWIND_UNSPECIFIED_ERROR;
    __builtin_memcpy(word, (const void *)address, sizeof *word);
    return 0;
}

static void *find_for_this_cpu(void *library, const char *format)
{
    char symbol[64];
    LINE_PRINT(symbol, format, arch_name);
    return dlsym(library, symbol);
}

static void take_over_reads(void *library)
{
    typedef struct accessors *getter(void *space);
    getter *get_accessors = (getter *)find_for_this_cpu(library, "_U%s_get_accessors");
    void **space = find_for_this_cpu(library, "_UL%s_local_addr_space");
    if (!get_accessors || !space)
        return;
    struct accessors *accessors = get_accessors(*space);
    memory_accessor *found = accessors->access_memory;
    if (found != access_memory) {
        library_accessor = found;
        accessors->access_memory = access_memory;
    }
}

/* RTLD_LOCAL: it also exports _Unwind_* and backtrace(), which would take over the program's. */
unwinder *capture_library_load(void)
{
    static _Atomic int64_t next_try;
    if (sys_now() < next_try)
        return NULL;
    void *library = dlopen(arch_unwinder_library, RTLD_NOW | RTLD_LOCAL);
    unwinder *unwind = library ? (unwinder *)dlsym(library, arch_unwinder_function) : NULL;
    if (unwind)
        take_over_reads(library);
    else
        next_try = sys_now() + RETRY_INTERVAL;
    return unwind;
}
