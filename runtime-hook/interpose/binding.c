#include "runtime-hook/interpose/binding.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "runtime-hook/interpose/threads.h"
#include "runtime-hook/interpose/thunks.h"
#include "runtime-hook/interpose/unloading.h"
#include "runtime-hook/state/images.h"
#include "runtime-hook/state/next.h"
#include "runtime-hook/state/settings.h"
#include "runtime-hook/sys/sys.h"
#include "runtime-hook/sys/vfork.h"

enum {
    DEEPBIND = 8
};

void *dlmopen(long namespace, const char *path, int flags); /* NOLINT(readability-*): not in musl */

/* glibc relocates the addresses in a dynamic section that is writable. */
void *binding_table(const struct image *image, int64_t tag)
{
    uintptr_t value = image_dynamic(image, tag);
    return (void *)(value && value < image->bias ? image->bias + value : value);
}

static const char *name_of(const struct image *image, const Elf64_Sym *symbol)
{
    return (const char *)binding_table(image, DT_STRTAB) + symbol->st_name;
}

/* Two threads must not take the permission from under each other, so it may fail for that too. */
bool binding_overwrite(const struct image *image, uint64_t *word, uint64_t value)
{
    static atomic_flag is_busy;
    uintptr_t page_size = getauxval(AT_PAGESZ);
    uintptr_t page = (uintptr_t)word & -page_size;
    uint32_t flags = image_segment(image, PT_LOAD, (uintptr_t)word)->p_flags;
    if ((flags & PF_W) && !image_segment(image, PT_GNU_RELRO, page + page_size - 1)) {
        *word = value;
        return true;
    }
    if (atomic_flag_test_and_set(&is_busy))
        return false;
    int protection = PROT_READ | (flags & PF_X ? PROT_EXEC : 0);
    bool may_write = SYS(mprotect, page, 1, protection | PROT_WRITE) == 0;
    if (may_write) {
        *word = value;
        SYS(mprotect, page, 1, protection);
    }
    atomic_flag_clear(&is_busy);
    return may_write;
}

Elf64_Sym *binding_find_export(const struct image *image, const char *name,
                               const Elf64_Sym *previous)
{
    const uint32_t *table = binding_table(image, DT_GNU_HASH);
    if (!table)
        return NULL;
    uint32_t hash = 5381;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (uint8_t)*at;
    /* It has the count of buckets, the first hashed symbol and the size of a Bloom filter. */
    const uint32_t *buckets = table + 4 + 2 * table[2];
    const uint32_t *chain = buckets + table[0] - table[1];
    Elf64_Sym *symbols = binding_table(image, DT_SYMTAB);
    for (uint32_t i = buckets[hash % table[0]]; i; i = chain[i] & 1 ? 0 : i + 1) {
        if (&symbols[i] > previous && strcmp(name_of(image, &symbols[i]), name) == 0)
            return &symbols[i];
    }
    return NULL;
}

/* `original` is libc's unless another interposer follows us, whose own lookup must not find us. */
bool binding_redirect(const char *name, const void *original, const void *replacement)
{
    struct image libc;
    bool is_done = false;
    if (!image_find((uintptr_t)original, &libc) ||
        !binding_find_export(&libc, "_IO_2_1_stdin_", NULL))
        return false;
    for (Elf64_Sym *symbol = NULL; (symbol = binding_find_export(&libc, name, symbol));) {
        if (libc.bias + symbol->st_value == (uintptr_t)original)
            is_done =
                binding_overwrite(&libc, &symbol->st_value, (uintptr_t)replacement - libc.bias);
    }
    return is_done;
}

/* Not &name, which is that of whoever comes first. NULL if we have none. */
static void *own_function(const char *name)
{
    struct image own;
    const Elf64_Sym *symbol =
        image_find((uintptr_t)own_function, &own) ? binding_find_export(&own, name, NULL) : NULL;
    return symbol ? (void *)(own.bias + symbol->st_value) : NULL;
}

static void redirect_libc(void)
{
    for (enum next_function function = 0; function < NEXT_FIRST_UNTOUCHED; function++) {
        const void *own = own_function(next_names[function]);
        if (own)
            binding_redirect(next_names[function], next_function(function), own);
    }
}

/* It must end in a jump: glibc searches the paths of whoever the call returns to. */
EXPORT void *dlopen(const char *path, int flags)
{
    unloading_count += UNLOADING_STEP; /* libc unloads its own modules without dlclose() */
    if ((flags & DEEPBIND) && settings.is_enabled)
        redirect_libc();
    return NEXT(dlopen)(path, flags);
}

/* Where ours fails, theirs fails in the same way, and sets the errno that the caller reads. */
static intptr_t change_action_for(void *number, void *action, void *previous, void *unused,
                                  void *theirs)
{
    (void)unused;
    return sigaction((int)(intptr_t)number, action, previous)
               ? ((__typeof__(&sigaction))theirs)((int)(intptr_t)number, action, previous)
               : 0;
}

static intptr_t change_handler_for(void *number, void *handler, void *c, void *d, void *theirs)
{
    (void)c;
    (void)d;
    sighandler_t previous = signal((int)(intptr_t)number, handler);
    if (previous == SIG_ERR)
        previous = ((__typeof__(&signal))theirs)((int)(intptr_t)number, handler);
    return (intptr_t)previous;
}

/*
 * A namespace has a libc of its own, with its own errno and its own set-up for a thread. So most of
 * these must be able to end in that libc's function.
 */
static void *stand_in_for(const char *name, void *namespace)
{
    static const struct {
        enum next_function function;
        thunk_adapter *adapter;
    } stand_ins[] = {
        {NEXT_sigprocmask},
        {NEXT_pthread_sigmask},
        {NEXT_pthread_create, threads_create_through},
        {NEXT_sigaction, change_action_for},
        {NEXT_signal, change_handler_for},
    };
    for (size_t i = 0; i < sizeof stand_ins / sizeof *stand_ins; i++) {
        if (strcmp(name, next_names[stand_ins[i].function]) != 0)
            continue;
        if (!stand_ins[i].adapter)
            return own_function(name);
        void *theirs = dlsym(namespace, name);
        return theirs ? thunk_for(stand_ins[i].adapter, theirs) : NULL;
    }
    return NULL;
}

static void rebind(const struct image *image, int64_t table_tag, int64_t size_tag, void *namespace)
{
    const Elf64_Rela *relocations = binding_table(image, table_tag);
    const Elf64_Sym *symbols = binding_table(image, DT_SYMTAB);
    for (size_t i = image_dynamic(image, size_tag) / sizeof *relocations; i-- > 0;) {
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
        void *function = symbol->st_name && !symbol->st_shndx && !relocations[i].r_addend
                             ? stand_in_for(name_of(image, symbol), namespace)
                             : NULL;
        if (function)
            binding_overwrite(image, (uint64_t *)(image->bias + relocations[i].r_offset),
                              (uintptr_t)function);
    }
}

__attribute__((noinline)) static void *open_and_rebind(long namespace, const char *path, int flags)
{
    vfork_is_possible = true; /* its mask calls will come to us, and its vfork() will not */
    struct link_map *handle = NEXT(dlmopen)(namespace, path, flags);
    struct image image;
    /* What it brought in follows it in the list. */
    for (const struct link_map *entry = handle; entry; entry = entry->l_next) {
        if (image_of(entry, &image)) {
            rebind(&image, DT_JMPREL, DT_PLTRELSZ, handle);
            rebind(&image, DT_RELA, DT_RELASZ, handle);
        }
    }
    return handle;
}

/* Whether glibc would search for `path` in the same places if the call came from us. */
__attribute__((noinline)) static bool is_same_for_us(const char *path, void *caller)
{
    struct image image;
    return path && !strchr(path, '$') &&
           (strchr(path, '/') ||
            (image_find((uintptr_t)caller, &image) &&
             !(image_dynamic(&image, DT_RPATH) | image_dynamic(&image, DT_RUNPATH))));
}

EXPORT void *dlmopen(long namespace, const char *path, int flags)
{
    if (!namespace && (flags & DEEPBIND) && settings.is_enabled)
        redirect_libc();
    bool rebinds =
        namespace && settings.is_enabled && is_same_for_us(path, __builtin_return_address(0));
    return (rebinds ? open_and_rebind : NEXT(dlmopen))(namespace, path, flags);
}
