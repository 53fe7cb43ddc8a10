#include "runtime-hook/api/capture_library.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>

#include "runtime-hook/interpose/unloading.h"
#include "runtime-hook/state/own_code.h"
#include "runtime-hook/sys/sys.h"

/* A load also fails for want of descriptors or memory, but to search for it again is slow. */
#define RETRY_INTERVAL MILLISECONDS(100)

enum {
    UNWIND_UNSPECIFIED_ERROR = -1,
    TRACE_CACHE_BITS_MIN = 14,
    TRACE_CACHE_BITS_MAX = 30,
};

typedef int memory_accessor(void *space, uintptr_t address, uintptr_t *word, int is_write,
                            void *argument);

/* How unw_accessors_t begins. The hook is built without libunwind's headers. */
struct accessors {
    void (*for_unwind_tables[3])(void);
    _Atomic(memory_accessor *) access_memory;
};

/*
 * How unw_backtrace()'s cache for a thread begins, in libunwind 1.2 to 1.8. No function of the
 * library empties it: unw_flush_cache() reaches only the cache from which this one is filled.
 */
struct trace_cache {
    struct {
        uintptr_t address; /* 0 if the entry is free */
        uint64_t rule;
    } * entries;
    size_t size_bits;
    size_t used;
};

/* The argument of __tls_get_addr(), and then what else the loader tells us. */
struct loader_facts {
    size_t tls_module;
    size_t tls_offset;
    size_t tls_size;
    uint64_t unloaded_images;
};

_Thread_local volatile struct capture_in_progress capture_in_progress;

/* It still serves a program that uses libunwind itself. */
static _Atomic(memory_accessor *) library_accessor;

enum symbol {
    GET_ACCESSORS,
    ADDRESS_SPACE,
    FLUSH_CACHE,
    FIND_TLS,
    SYMBOL_COUNT
};

static _Atomic(void *) symbols[SYMBOL_COUNT];
/* NULL where the unwinder is glibc's, which notices an unloading by itself. */
static _Atomic(const struct link_map *) libunwind;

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

static void *address_space(void)
{
    return *(void **)symbols[ADDRESS_SPACE];
}

static void take_over(void *library)
{
    static const char names[SYMBOL_COUNT][32] = {
        "_Ux86_64_get_accessors",
        "_ULx86_64_local_addr_space",
        "_Ux86_64_flush_cache",
        "__tls_get_addr",
    };
    for (enum symbol symbol = 0; symbol < SYMBOL_COUNT; symbol++) {
        void *address = dlsym(library, names[symbol]);
        if (!address)
            return;
        symbols[symbol] = address;
    }
    libunwind = library;
    /* Where the program's calls do not come to us, every capture must ask the loader. */
    if (!is_own_code(dlopen))
        unloading_count++;
    typedef struct accessors *getter(void *space);
    struct accessors *accessors = ((getter *)symbols[GET_ACCESSORS])(address_space());
    memory_accessor *found = accessors->access_memory;
    if (found != access_memory) {
        library_accessor = found;
        accessors->access_memory = access_memory;
    }
}

/* RTLD_LOCAL: it also exports _Unwind_* and backtrace(), which would take over the program's. */
static unwinder *load(void)
{
    static _Atomic int64_t next_try;
    int64_t now = sys_now();
    if (now < next_try)
        return NULL;
    void *library = dlopen(arch_unwinder_library, RTLD_NOW | RTLD_LOCAL);
    unwinder *unwind = library ? (unwinder *)dlsym(library, arch_unwinder_function) : NULL;
    if (unwind)
        take_over(library);
    else
        next_try = now + RETRY_INTERVAL;
    return unwind;
}

static int read_facts(struct dl_phdr_info *info, size_t size, void *result)
{
    (void)size;
    struct loader_facts *facts = result;
    if (info->dlpi_addr != libunwind->l_addr)
        return 0;
    *facts = (struct loader_facts){info->dlpi_tls_modid, .unloaded_images = info->dlpi_subs};
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        if (info->dlpi_phdr[i].p_type == PT_TLS)
            facts->tls_size = info->dlpi_phdr[i].p_memsz;
    }
    return 1;
}

static void empty_if_trace_cache(struct trace_cache *cache)
{
    if (!sys_is_readable(cache) || !sys_is_readable(&cache->used) ||
        cache->size_bits < TRACE_CACHE_BITS_MIN || cache->size_bits > TRACE_CACHE_BITS_MAX ||
        (uintptr_t)cache->entries % SMALLEST_PAGE_SIZE)
        return;
    for (size_t i = 1U << cache->size_bits; i--;)
        cache->entries[i].address = 0;
    cache->used = 0;
}

static void forget_if_stale(void)
{
    /* While a dlclose() is under way, this differs from the count, and so we come back. */
    capture_in_progress.unloading_count = unloading_count & -UNLOADING_STEP;
    struct loader_facts facts;
    if (!libunwind || !dl_iterate_phdr(read_facts, &facts) ||
        facts.unloaded_images == capture_in_progress.unloaded_images)
        return;
    capture_in_progress.unloaded_images = facts.unloaded_images;
    ((void (*)(void *, uintptr_t, uintptr_t))symbols[FLUSH_CACHE])(address_space(), 0, 0);
    /* One of libunwind's few thread-local variables points to the cache. */
    for (; facts.tls_offset + sizeof(void *) <= facts.tls_size; facts.tls_offset += sizeof(void *))
        empty_if_trace_cache(*((void **(*)(struct loader_facts *))symbols[FIND_TLS])(&facts));
}

unwinder *capture_library_prepare(void)
{
    static _Atomic(unwinder *) loaded;
    unwinder *unwind = loaded;
    if (!unwind && !(unwind = load()))
        return NULL;
    loaded = unwind;
    forget_if_stale();
    return unwind;
}
