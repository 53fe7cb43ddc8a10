#include "backtracer/target/jit/variables.h"

#include <libelf.h>
#include <string.h>

static void search_table(Elf *elf, Elf_Scn *section, uint64_t bias, const char *const *names,
                         uint64_t *addresses, size_t count)
{
    const Elf64_Shdr *header = elf64_getshdr(section);
    if (!header || (header->sh_type != SHT_SYMTAB && header->sh_type != SHT_DYNSYM))
        return;
    const Elf_Data *data = elf_getdata(section, NULL);
    const Elf_Data *strings = elf_getdata(elf_getscn(elf, header->sh_link), NULL);
    if (!data || !data->d_buf || !strings || !strings->d_buf)
        return;
    for (size_t i = 0; i < data->d_size / sizeof(Elf64_Sym); i++) {
        const Elf64_Sym *symbol = (const Elf64_Sym *)data->d_buf + i;
        if (ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT || symbol->st_shndx == SHN_UNDEF ||
            (uint64_t)symbol->st_name + 1 >= strings->d_size)
            continue;
        const char *name = (const char *)strings->d_buf + symbol->st_name;
        size_t room = strings->d_size - symbol->st_name;
        for (size_t wanted = 0; wanted < count; wanted++) {
            /* Each name misses the CPU's cache. Without a call, the misses overlap. */
            if (name[1] == names[wanted][1] && !addresses[wanted] && strlen(names[wanted]) < room &&
                strcmp(name, names[wanted]) == 0)
                addresses[wanted] = bias + symbol->st_value;
        }
    }
}

void variables_find(struct process *process, struct image *image, const char *const *names,
                    uint64_t *addresses, size_t count)
{
    bool was_open = image->file_was_sought;
    int fd = image_file(image, process->target);
    elf_version(EV_CURRENT);
    Elf *elf = fd >= 0 ? elf_begin(fd, ELF_C_READ_MMAP, NULL) : NULL;
    memset(addresses, 0, count * sizeof *addresses);
    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));)
        search_table(elf, section, image->bias, names, addresses, count);
    elf_end(elf);
    /* Every image is asked, and there may be more of them than we may have descriptors. */
    if (!was_open) {
        close_fd_at(&image->fd);
        image->fd = -1;
        image->file_was_sought = false;
    }
}
