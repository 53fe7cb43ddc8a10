#include "runtime-hook/recorder/entry/start.h"

#include <dlfcn.h>
#include <stddef.h>

#include "runtime-hook/recorder/blocks/blocks.h"
#include "runtime-hook/recorder/entry/allocator.h"
#include "runtime-hook/recorder/entry/redirect.h"
#include "runtime-hook/recorder/stacks/walk.h"

#pragma weak dlsym

extern Elf64_Dyn own_dynamic[] __asm__("_DYNAMIC") __attribute__((visibility("hidden")));

static atomic_bool has_real_functions, has_begun;

static const struct link_map *own_image(void)
{
    const struct link_map *image = exports_first_image();
    while (image && image->l_ld != own_dynamic)
        image = image->l_next;
    return image;
}

static bool is_indirect(const struct definition *definition)
{
    return definition->symbol && ELF64_ST_TYPE(definition->symbol->st_info) == STT_GNU_IFUNC;
}

/* Where we were loaded after libc, only a caller that looks us up by hand gets here. */
static struct definition next_definition(const char *name)
{
    const struct link_map *own = own_image();
    struct definition next = exports_search(own ? own->l_next : NULL, name);
    if (!next.image)
        next = exports_search(exports_first_image(), name);
    if (is_indirect(&next) && dlsym)
        next.address = (uintptr_t)dlsym(RTLD_NEXT, name);
    return next;
}

uintptr_t start_next_function(const char *name)
{
    return next_definition(name).address;
}

static enum wire_recorder_state judge_malloc(void)
{
    const struct link_map *program = exports_first_image();
    struct definition first = exports_search(program, "malloc");
    published.allocator =
        first.image == own_image() ? next_definition("malloc").address : first.address;
    if (exports_search(program, "__sanitizer_get_allocated_size").image)
        return WIRE_RECORDER_SANITIZED;
    if (first.image == program)
        return WIRE_RECORDER_MALLOC_IN_PROGRAM;
    return first.image == own_image() ? WIRE_RECORDER_RECORDING : WIRE_RECORDER_MALLOC_IN_LIBRARY;
}

/* A plugin that is opened with RTLD_DEEPBIND looks past us, and would free behind our back. */
static void redirect_exported(void)
{
    for (const struct entry_point *entry = exported_entry_points; entry->name; entry++) {
        struct definition real = next_definition(entry->name);
        if (real.image && !is_indirect(&real))
            redirect_lookups(entry, &real);
    }
}

static bool is_seen_through_malloc(const struct entry_point *entry, uintptr_t address)
{
    bool is_musl = !allocator.loader.size;
    return !range_has(allocator.library, address) &&
           (entry->kind == ENTRY_OPERATOR || (entry->kind == ENTRY_STRDUP && !is_musl));
}

static bool redirect_optional(void)
{
    const struct link_map *program = exports_first_image();
    bool is_done = true;
    for (const struct entry_point *entry = optional_entry_points; entry->name; entry++) {
        struct definition real = exports_search(program, entry->name);
        if (!real.image || real.image == program || is_indirect(&real) ||
            is_seen_through_malloc(entry, real.address))
            continue;
        *entry->real = (allocator_function *)real.address;
        if (entry->stand_in)
            is_done &= redirect_lookups(entry, &real);
    }
    /* What libc has of them leads to the exported ones, or is hardly used. */
    return (redirect_references(optional_entry_points) && is_done) || !allocator.library.size;
}

static enum wire_recorder_state prepare(void)
{
    enum wire_recorder_state state = judge_malloc();
    if (state != WIRE_RECORDER_RECORDING)
        return state;
    if (!blocks_init())
        return WIRE_RECORDER_NO_MEMORY;
    images_init();
    allocator_init(published.allocator);
    walk_init();
    record_init();
    redirect_exported();
    if (!redirect_optional()) {
        published.dropped_blocks++;
        published.dropped_frees++;
    }
    return state;
}

/* Until the real functions are known, nothing is called that could allocate. */
OUT_OF_LINE bool start_recording(void)
{
    if (!has_real_functions) {
        for (const struct entry_point *entry = exported_entry_points; entry->name; entry++) {
            allocator_function *real = (allocator_function *)next_definition(entry->name).address;
            if (real != entry->stand_in) /* as it is once another thread has redirected it */
                *entry->real = real;
        }
        has_real_functions = true;
    }
    if (!has_begun && !atomic_exchange(&has_begun, true))
        published.state = prepare();
    return published.state == WIRE_RECORDER_RECORDING;
}

/* To register may allocate, and the first allocation may come from inside that very function. */
__attribute__((constructor)) static void load(void)
{
    if (!start_recording())
        return;
    struct definition atfork = exports_search(exports_first_image(), "__register_atfork");
    if (!atfork.image)
        atfork = exports_search(exports_first_image(), "pthread_atfork");
    if (atfork.image)
        ((allocator_function *)atfork.address)(0, 0, (uintptr_t)record_after_fork, 0, 0);
}
