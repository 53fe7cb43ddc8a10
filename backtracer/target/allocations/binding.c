#include "backtracer/target/allocations/binding.h"

#include <fnmatch.h>
#include <link.h>
#include <string.h>

#include "backtracer/base/code_owner.h"
#include "backtracer/target/memory/image_exports.h"

enum {
    RELOCATIONS_MAX = 1 << 20,
    NAME_SIZE_MAX = 96,
};

static bool exports_malloc(struct process *process, const struct image *image)
{
    return image && code_owner_of_image(image->path) != OWNER_LOADER &&
           image_exports_find(image, process->memory, "malloc");
}

/* The loader's list begins with what it loaded at the start, in the order that it searches. */
static const struct image *find_first_listed(struct process *process, const struct image *program)
{
    uint64_t address = image_dynamic_value(program, process->memory, DT_DEBUG);
    struct r_debug debug;
    if (!address || !page_cache_read(process->memory, address, &debug, sizeof debug))
        return NULL;
    struct link_map entry = {.l_next = debug.r_map};
    for (size_t i = 0; i < PROCESS_IMAGES_MAX && entry.l_next; i++) {
        if (!page_cache_read(process->memory, (uintptr_t)entry.l_next, &entry, sizeof entry))
            break;
        const struct image *image = process_image_at(process, (uintptr_t)entry.l_ld);
        if (exports_malloc(process, image))
            return image;
    }
    return NULL;
}

const struct image *binding_find_malloc(struct process *process)
{
    process_find_all_images(process);
    const struct image *program = process_program(process);
    /* Even if it has opened a shared C library since. */
    if (program && program->is_program && !image_segment(program, PT_INTERP) &&
        !image_dynamic_value(program, process->memory, DT_NEEDED) &&
        code_owner_of_image(program->path) == OWNER_PROGRAM)
        return NULL;
    const struct image *found = program ? find_first_listed(process, program) : NULL;
    /* Without the list, any other may have replaced the C library's. */
    const struct image *libc = process_libc(process);
    for (size_t i = 0; !found && i < process->image_count; i++) {
        if (process->images[i] != libc && exports_malloc(process, process->images[i]))
            found = process->images[i];
    }
    return found ? found : libc;
}

static bool allocates_or_frees(const char *name)
{
    static const char *const patterns[] = {
        "[mcv]alloc", "realloc",      "free",          "aligned_alloc", "*memalign", "[mrx]allocx",
        "*dallocx",   "_Z[nd][wla]*", "__libc_*alloc", "__libc_free",   "tc_*alloc", "tc_new*",
        "tc_free*",   "mi_*alloc*",   "mi_new*",       "mi_*dup",
    };
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        if (fnmatch(patterns[i], name, 0) == 0)
            return !strstr(name, "_size");
    }
    return false;
}

/* A slot that is bound lazily leads there only once it has been called through. */
static bool binds_to(const struct image *image, struct page_cache *memory, uint64_t table,
                     uint64_t first, uint64_t table_size, const struct image *allocator)
{
    Elf64_Rela entry;
    for (uint64_t i = first;
         i < MIN(table_size / sizeof entry, RELOCATIONS_MAX) &&
         page_cache_read(memory, table + i * sizeof entry, &entry, sizeof entry);
         i++) {
        uint64_t bound;
        if (!ELF64_R_SYM(entry.r_info) ||
            !page_cache_read_word(memory, image->bias + entry.r_offset, &bound) ||
            bound < allocator->start || bound >= allocator->end)
            continue;
        Elf64_Sym symbol;
        char name[NAME_SIZE_MAX];
        if (page_cache_read(memory,
                            image_dynamic_address(image, memory, DT_SYMTAB) +
                                ELF64_R_SYM(entry.r_info) * sizeof symbol,
                            &symbol, sizeof symbol) &&
            page_cache_read_string(memory,
                                   image_dynamic_address(image, memory, DT_STRTAB) + symbol.st_name,
                                   name, sizeof name) &&
            allocates_or_frees(name))
            return true;
    }
    return false;
}

const struct image *binding_find_bypass(const struct recording *recording)
{
    struct process *process = recording->process;
    struct page_cache *memory = process->memory;
    const struct image *allocator = recording->allocator;
    process_find_all_images(process);
    for (size_t i = 0; allocator && i < process->image_count; i++) {
        const struct image *image = process->images[i];
        if (image == allocator || image == recording->recorder || image->original)
            continue;
        /* The relative relocations come first, and have no symbols. */
        if (binds_to(image, memory, image_dynamic_address(image, memory, DT_JMPREL), 0,
                     image_dynamic_value(image, memory, DT_PLTRELSZ), allocator) ||
            binds_to(image, memory, image_dynamic_address(image, memory, DT_RELA),
                     image_dynamic_value(image, memory, DT_RELACOUNT),
                     image_dynamic_value(image, memory, DT_RELASZ), allocator))
            return image;
    }
    return NULL;
}
