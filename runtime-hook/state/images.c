#include "runtime-hook/state/images.h"

#include "runtime-hook/state/settings.h"
#include "runtime-hook/sys/sys.h"

enum {
    IMAGES_MAX = 4096,
    ELF_MAGIC = 0x464c457f,
    GNU_NOTE_NAME = 0x554e47,
};

const Elf64_Phdr *image_segment(const struct image *image, uint32_t type, uintptr_t address)
{
    for (const Elf64_Phdr *at = image->segments; at < image->segments_end; at++) {
        if (at->p_type == type && (!address || address - image->bias - at->p_vaddr < at->p_memsz))
            return at;
    }
    return NULL;
}

uintptr_t image_dynamic(const struct image *image, int64_t tag)
{
    const Elf64_Phdr *segment = image_segment(image, PT_DYNAMIC, 0);
    const Elf64_Dyn *entry = segment ? (const void *)(image->bias + segment->p_vaddr) : NULL;
    while (entry && entry->d_tag && entry->d_tag != tag)
        entry++;
    return entry && entry->d_tag ? entry->d_un.d_val : 0;
}

static void measure(struct image *image)
{
    image->start = image->end = 0;
    for (const Elf64_Phdr *at = image->segments; at < image->segments_end; at++) {
        if (at->p_type != PT_LOAD)
            continue;
        if (!image->start)
            image->start = image->bias + at->p_vaddr - at->p_offset;
        image->end = image->bias + at->p_vaddr + at->p_memsz;
    }
}

bool image_of(const struct link_map *entry, struct image *image)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)entry->l_addr;
    if (sys_is_unreadable(header) || sys_is_unreadable(entry->l_name) ||
        *(const uint32_t *)header->e_ident != ELF_MAGIC)
        return false;
    *image = (struct image){entry->l_name, entry->l_addr};
    image->segments = (const Elf64_Phdr *)(entry->l_addr + header->e_phoff);
    image->segments_end = image->segments + header->e_phnum;
    measure(image);
    return true;
}

bool image_find_in_program(uintptr_t address, struct image *image)
{
    struct wire_span headers = settings.context.program_headers;
    *image = (struct image){settings.program_path, .segments = (const void *)headers.address,
                            .segments_end = (const void *)(headers.address + headers.size)};
    const Elf64_Phdr *own = image_segment(image, PT_PHDR, 0);
    image->bias = own ? headers.address - own->p_vaddr : 0;
    measure(image);
    return address && image_segment(image, PT_LOAD, address);
}

bool image_find(uintptr_t address, struct image *image)
{
    if (image_find_in_program(address, image))
        return true;
    const struct r_debug *list = (const struct r_debug *)image_dynamic(image, DT_DEBUG);
    const struct link_map *entry = list && address ? list->r_map : NULL;
    for (int i = 0; i < IMAGES_MAX && entry; i++, entry = entry->l_next) {
        if (sys_is_unreadable(entry) || sys_is_unreadable(&entry->l_next))
            break;
        if (image_of(entry, image) && image_segment(image, PT_LOAD, address))
            return true;
    }
    return false;
}

const uint8_t *image_build_id(const struct image *image, size_t *size)
{
    for (const Elf64_Phdr *at = image->segments; at < image->segments_end; at++) {
        const uint32_t *word = (const uint32_t *)(image->bias + at->p_vaddr);
        const uint32_t *end = word + (at->p_type == PT_NOTE ? at->p_filesz / sizeof *word : 0);
        /* A note is the sizes of its name and its contents, its type, and then those two. */
        for (; word + 4 < end; word += 3 + (word[0] + 3UL) / 4 + (word[1] + 3UL) / 4) {
            *size = word[1];
            if (word[2] == NT_GNU_BUILD_ID && word[3] == GNU_NOTE_NAME &&
                *size <= (size_t)(end - word - 4) * sizeof *word)
                return (const uint8_t *)(word + 4);
        }
    }
    return NULL;
}
