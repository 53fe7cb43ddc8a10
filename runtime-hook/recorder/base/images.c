#include "runtime-hook/recorder/base/images.h"

#include <sys/param.h>

#include "runtime-hook/recorder/base/arena.h"
#include "runtime-hook/recorder/base/exports.h"
#include "runtime-hook/recorder/base/published.h"
#include "runtime-hook/sys/sys.h"

/* glibc's struct dl_find_object, from 2.35. */
struct found_object {
    uint64_t flags;
    uintptr_t start, end;
    const struct link_map *map;
    uint64_t rest[8];
};

struct known_image {
    _Atomic(struct known_image *) next;
    atomic_bool is_loaded;
    struct loaded_image image;
};

static _Atomic(struct known_image *) known_images;
static int (*find_object)(uintptr_t address, struct found_object *found);

const Elf64_Phdr *images_segment(const struct loaded_image *image, uint32_t type, uintptr_t address)
{
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type == type &&
            (!address || address - image->bias - segment->p_vaddr < segment->p_memsz))
            return segment;
    }
    return NULL;
}

/* The kernel leaves holes between the loader's segments, and a small library may land in one. */
static bool holds(const struct loaded_image *image, uintptr_t address)
{
    return range_has(image->range, address) && images_segment(image, PT_LOAD, address);
}

static struct loaded_image describe(const struct dl_phdr_info *info)
{
    uintptr_t start = UINTPTR_MAX, end = 0;
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &info->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD) {
            start = MIN(start, segment->p_vaddr);
            end = MAX(end, segment->p_vaddr + segment->p_memsz);
        }
    }
    return (struct loaded_image){{info->dlpi_addr + start, end > start ? end - start : 0},
                                 info->dlpi_addr,
                                 info->dlpi_name,
                                 info->dlpi_phdr,
                                 info->dlpi_phnum};
}

static bool remember(const struct loaded_image *image)
{
    struct known_image *known = arena_take(sizeof *known);
    if (!known)
        return false;
    known->is_loaded = true;
    known->image = *image;
    struct known_image *first = known_images;
    do
        known->next = first;
    while (!atomic_compare_exchange_weak(&known_images, &first, known));
    return true;
}

static int remember_each(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    struct loaded_image image = describe(info);
    return !remember(&image);
}

void images_init(void)
{
    find_object =
        (__typeof__(find_object))exports_search(exports_first_image(), "_dl_find_object").address;
    dl_iterate_phdr(remember_each, NULL);
}

/* It takes no lock. A library's first page starts with its headers, unless it is oddly linked. */
static bool ask_without_lock(uintptr_t address, struct loaded_image *image)
{
    struct found_object found;
    if (find_object(address, &found) != 0 || found.start != found.map->l_addr)
        return false;
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)found.start;
    if (!sys_is_readable(header) || __builtin_memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > SMALLEST_PAGE_SIZE)
        return false;
    *image = describe(&(struct dl_phdr_info){found.map->l_addr, found.map->l_name,
                                             (const void *)(found.start + header->e_phoff),
                                             header->e_phnum});
    return true;
}

struct search {
    uintptr_t address;
    struct loaded_image *image;
};

static int match(struct dl_phdr_info *info, size_t size, void *argument)
{
    (void)size;
    struct search *search = argument;
    *search->image = describe(info);
    return holds(search->image, search->address);
}

bool images_find(uintptr_t address, struct loaded_image *found)
{
    for (struct known_image *known = known_images; known; known = known->next) {
        if (known->is_loaded && holds(&known->image, address)) {
            *found = known->image;
            return true;
        }
    }
    bool is_found = find_object ? ask_without_lock(address, found)
                                : dl_iterate_phdr(match, &(struct search){address, found});
    return is_found && remember(found);
}

struct range images_forget(const void *name)
{
    struct range range = {0};
    for (struct known_image *known = known_images; known; known = known->next) {
        if (known->is_loaded && known->image.name == name) {
            known->is_loaded = false;
            range = known->image.range;
        }
        /* The loader's lock is held, and other threads only add at the head. */
        while (known->next && !known->next->is_loaded)
            known->next = known->next->next;
    }
    return range;
}
