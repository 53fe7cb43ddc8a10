/*
 * What only the bundle's hook links. Before glibc 2.34, dlsym and its kin are in libdl and the
 * thread functions in libpthread, and a program may have neither. To name those libraries would
 * make every process on every system load them. So the linker sends the hook's calls here, and
 * each goes on to the real function if the process started with it.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <threads.h>

#include "runtime-hook/interpose/binding.h"
#include "runtime-hook/state/images.h"
#include "runtime-hook/state/next.h"
#include "runtime-hook/state/own_code.h"
#include "runtime-hook/sys/sys.h"

enum {
    VERSION_IS_NOT_DEFAULT = 0x8000,
    CLOCK_TID_SHIFT = 3,
};

/* NOLINTBEGIN(readability-*,bugprone-reserved-identifier): glibc and the linker choose the names */
#define WEAK __attribute__((weak))

/* The first three are how libc itself loads a module. They went when libdl moved in. */
WEAK void *__libc_dlopen_mode(const char *path, int flags);
WEAK void *__libc_dlsym(void *library, const char *name);
WEAK int _dl_addr(const void *address, Dl_info *info, void *entry, void *symbol);
WEAK int __register_atfork(void (*before)(void), void (*parent)(void), void (*child)(void),
                           void *owner);

/* packaging.mk reads this list. */
#define WRAPPED(name)                                                                              \
    WEAK __typeof__(name) __real_##name;                                                           \
    __typeof__(name) __wrap_##name
WRAPPED(dladdr);
WRAPPED(dlerror);
WRAPPED(dlsym);
WRAPPED(pthread_attr_getstacksize);
WRAPPED(pthread_detach);
WRAPPED(pthread_getcpuclockid);
WRAPPED(pthread_key_create);
WRAPPED(pthread_setspecific);
/* NOLINTEND(readability-*,bugprone-reserved-identifier) */

static bool is_old_glibc(void)
{
    return __libc_dlopen_mode;
}

/* clang-format off */
#define LATE_FUNCTIONS(X) \
    X(dlopen) X(dlmopen) X(dlclose) X(pthread_create) X(pthread_attr_getstacksize) \
    X(pthread_detach) X(pthread_key_create) X(pthread_setspecific) X(thrd_create)
/* clang-format on */

#define LATE_ENUMERATOR(name) LATE_##name,
enum late_function {
    LATE_FUNCTIONS(LATE_ENUMERATOR) LATE_FUNCTION_COUNT,
    LATE_FIRST_OF_LIBPTHREAD = LATE_pthread_create
};

/*
 * Loads the function's library, unless a plugin has, and keeps it. All of a library's functions are
 * found at once: a new thread must not need the loader's lock, which its creator may hold.
 */
static void *late_function(enum late_function wanted)
{
#define LATE_NAME(name) #name "\0"
    static const char names[] = LATE_FUNCTIONS(LATE_NAME);
    static _Atomic(void *) addresses[LATE_FUNCTION_COUNT];
    if (addresses[wanted])
        return addresses[wanted];
    bool is_in_libdl = wanted < LATE_FIRST_OF_LIBPTHREAD;
    void *library = __libc_dlopen_mode(is_in_libdl ? "libdl.so.2" : "libpthread.so.0", RTLD_LAZY);
    const char *name = names;
    for (enum late_function each = 0; library && each < LATE_FUNCTION_COUNT; each++) {
        if ((each < LATE_FIRST_OF_LIBPTHREAD) == is_in_libdl)
            addresses[each] = __libc_dlsym(library, name);
        name += strlen(name) + 1;
    }
    return addresses[wanted];
}

/* The call is a jump, as dlopen's must be. */
#define RETURN_CALL(name, first_choice, failure, ...)                                              \
    __typeof__(&(name)) function = (first_choice);                                                 \
    if (!function)                                                                                 \
        function = late_function(LATE_##name);                                                     \
    return function ? function(__VA_ARGS__) : (failure)

static void *late_dlopen(const char *path, int flags)
{
    RETURN_CALL(dlopen, NULL, NULL, path, flags);
}

static void *late_dlmopen(Lmid_t namespace, const char *path, int flags)
{
    RETURN_CALL(dlmopen, NULL, NULL, namespace, path, flags);
}

static int late_dlclose(void *library)
{
    RETURN_CALL(dlclose, NULL, -1, library);
}

static int late_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                               void *(*start)(void *), void *argument)
{
    RETURN_CALL(pthread_create, NULL, EAGAIN, thread, attributes, start, argument);
}

static int late_thrd_create(thrd_t *thread, thrd_start_t start, void *argument)
{
    RETURN_CALL(thrd_create, NULL, thrd_error, thread, start, argument);
}

/* A signal handler may call it, so it loads nothing. */
static int late_pthread_sigmask(int how, const sigset_t *set, sigset_t *previous)
{
    return NEXT(sigprocmask)(how, set, previous) == 0 ? 0 : errno;
}

int __wrap_pthread_attr_getstacksize(const pthread_attr_t *attributes, size_t *size)
{
    RETURN_CALL(pthread_attr_getstacksize, __real_pthread_attr_getstacksize, ENOSYS, attributes,
                size);
}

int __wrap_pthread_detach(pthread_t thread)
{
    RETURN_CALL(pthread_detach, __real_pthread_detach, ENOSYS, thread);
}

int __wrap_pthread_key_create(pthread_key_t *key, void (*destructor)(void *))
{
    RETURN_CALL(pthread_key_create, __real_pthread_key_create, EAGAIN, key, destructor);
}

int __wrap_pthread_setspecific(pthread_key_t key, const void *value)
{
    RETURN_CALL(pthread_setspecific, __real_pthread_setspecific, ENOMEM, key, value);
}

/* Without libpthread, libc keeps no thread id. Like libc's, ours follows a fork and not a vfork. */
static _Thread_local int32_t own_tid;

static void remember_tid(void)
{
    long tid = SYS(gettid, 0);
    own_tid = tid > 0 ? (int32_t)tid : 0;
}

/* The hook asks only about the calling thread, and only to learn its id. */
int __wrap_pthread_getcpuclockid(pthread_t thread, clockid_t *clock)
{
    if (__real_pthread_getcpuclockid)
        return __real_pthread_getcpuclockid(thread, clock);
    if (!own_tid)
        remember_tid();
    *clock = (clockid_t)(~(uint32_t)own_tid << CLOCK_TID_SHIFT);
    return 0;
}

struct search {
    const char *name;
    bool has_begun;
    void *address;
    struct image own;
};

static int search_image(struct dl_phdr_info *info, size_t size, void *state)
{
    (void)size;
    struct search *search = state;
    struct image image = {.bias = info->dlpi_addr,
                          .segments = info->dlpi_phdr,
                          .segments_end = info->dlpi_phdr + info->dlpi_phnum};
    if (image.bias == (uintptr_t)__ehdr_start) {
        search->own = image;
        search->has_begun = true;
        return 0;
    }
    const Elf64_Sym *symbols = binding_table(&image, DT_SYMTAB);
    const Elf64_Versym *versions = binding_table(&image, DT_VERSYM);
    const Elf64_Sym *symbol = NULL;
    while (search->has_begun && (symbol = binding_find_export(&image, search->name, symbol))) {
        if (symbol->st_shndx &&
            !(versions && versions[symbol - symbols] & VERSION_IS_NOT_DEFAULT)) {
            search->address = (void *)(image.bias + symbol->st_value);
            return 1;
        }
    }
    return 0;
}

/* Only the hook's own names are looked up without a handle, and none of them is an IFUNC. */
static void *look_up_without_libdl(void *handle, const char *name)
{
    if (handle != RTLD_NEXT && handle != RTLD_DEFAULT)
        return __libc_dlsym(handle, name);
    struct search search = {name, .has_begun = handle == RTLD_DEFAULT};
    dl_iterate_phdr(search_image, &search);
    return search.address;
}

/* A plugin may bring a thrd_create of its own, which ours must not hide. */
static void withdraw(const char *name)
{
    struct search search = {""};
    dl_iterate_phdr(search_image, &search);
    Elf64_Sym *symbol = binding_find_export(&search.own, name, NULL);
    if (symbol)
        binding_overwrite(&search.own, &symbol->st_value, 0);
}

/* The hook exports these, so a plugin that brings their library will call the hook's. */
static void *stand_in_for_missing(const char *name)
{
    if (name == next_names[NEXT_dlopen])
        return late_dlopen;
    if (name == next_names[NEXT_dlmopen])
        return late_dlmopen;
    if (name == next_names[NEXT_dlclose])
        return late_dlclose;
    if (name == next_names[NEXT_pthread_create])
        return late_pthread_create;
    if (name == next_names[NEXT_pthread_sigmask])
        return late_pthread_sigmask;
    if (name != next_names[NEXT_thrd_create])
        return NULL;
    withdraw(name);
    return late_thrd_create; /* for what is bound to ours already */
}

void *__wrap_dlsym(void *handle, const char *name)
{
    void *address = (__real_dlsym ? __real_dlsym : look_up_without_libdl)(handle, name);
    if (address || handle != RTLD_NEXT || !is_old_glibc())
        return address;
    __wrap_dlerror(); /* the program must not find our error there */
    return stand_in_for_missing(name);
}

char *__wrap_dlerror(void)
{
    return __real_dlerror ? __real_dlerror() : NULL;
}

int __wrap_dladdr(const void *address, Dl_info *info)
{
    return __real_dladdr ? __real_dladdr(address, info) : _dl_addr(address, info, NULL, NULL);
}

/* It runs before the hook's own, and only a process without libpthread pays for it. */
__attribute__((constructor(101))) static void follow_forks(void)
{
    if (__real_pthread_getcpuclockid)
        return;
    remember_tid();
    __register_atfork(NULL, NULL, remember_tid, NULL);
}
