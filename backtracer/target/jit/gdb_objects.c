#include "backtracer/target/jit/gdb_objects.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/target/jit/variables.h"

enum {
    READS_MAX = 1 << 20, /* of entries and section headers together */
    FILE_SIZE_MAX = 64 << 20,
};

struct descriptor {
    uint32_t version, action;
    uint64_t latest, first;
};

struct entry {
    uint64_t next, previous;
    struct span file;
};

static void add_sections(struct gdb_objects *objects, struct page_cache *memory, struct span file,
                         size_t *reads_left)
{
    Elf64_Ehdr header;
    if (file.size > FILE_SIZE_MAX ||
        !page_cache_read(memory, file.address, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
        return;
    for (size_t i = 0; i < header.e_shnum && *reads_left; i++, --*reads_left) {
        Elf64_Shdr section;
        if (!page_cache_read(memory, file.address + header.e_shoff + i * sizeof section, &section,
                             sizeof section))
            return;
        if (!(section.sh_flags & SHF_EXECINSTR) || !section.sh_addr || !section.sh_size)
            continue;
        objects->all =
            alloc_grow(objects->all, &objects->capacity, objects->count + 1, sizeof *objects->all);
        objects->all[objects->count++] =
            (struct gdb_object){file, {section.sh_addr, section.sh_size}};
    }
}

static void add_list(struct gdb_objects *objects, struct page_cache *memory, uint64_t address,
                     size_t *reads_left)
{
    struct descriptor descriptor;
    if (!page_cache_read(memory, address, &descriptor, sizeof descriptor) ||
        descriptor.version != 1)
        return;
    struct entry entry = {descriptor.first};
    while (entry.next && *reads_left && page_cache_read(memory, entry.next, &entry, sizeof entry)) {
        --*reads_left;
        add_sections(objects, memory, entry.file, reads_left);
    }
}

void gdb_objects_read(struct gdb_objects *objects, struct process *process)
{
    static const char *const name = "__jit_debug_descriptor";
    size_t reads_left = READS_MAX;
    process_find_all_images(process);
    for (size_t i = 0; i < process->image_count; i++) {
        uint64_t address;
        variables_find(process, process->images[i], &name, &address, 1);
        if (address)
            add_list(objects, process->memory, address, &reads_left);
    }
}

void gdb_objects_deinit(struct gdb_objects *objects)
{
    free(objects->all);
}

const struct gdb_object *gdb_objects_find(const struct gdb_objects *objects, uint64_t address)
{
    for (size_t i = 0; i < objects->count; i++) {
        if (address - objects->all[i].code.address < objects->all[i].code.size)
            return &objects->all[i];
    }
    return NULL;
}

struct gdb_file gdb_file_open(struct process *process, const struct gdb_object *object)
{
    struct gdb_file file = {alloc_zeroed(1, object->file.size + 1)};
    elf_version(EV_CURRENT);
    /* libelf hands out the section headers in place, wherever the file says that they are. */
    if (object->file.size >= sizeof(Elf64_Ehdr) &&
        target_read(process->target, object->file.address, file.bytes, object->file.size) &&
        ((const Elf64_Ehdr *)file.bytes)->e_shoff % _Alignof(Elf64_Shdr) == 0)
        file.elf = elf_memory(file.bytes, object->file.size);
    return file;
}

void gdb_file_close(struct gdb_file *file)
{
    elf_end(file->elf);
    free(file->bytes);
    *file = (struct gdb_file){0};
}

Elf_Scn *gdb_file_section(const struct gdb_file *file, const char *name)
{
    size_t names;
    if (elf_getshdrstrndx(file->elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        const char *found = header ? elf_strptr(file->elf, names, header->sh_name) : NULL;
        if (found && strcmp(found, name) == 0)
            return section;
    }
    return NULL;
}

const char *gdb_file_function_at(const struct gdb_file *file, uint64_t address)
{
    Elf_Scn *table = gdb_file_section(file, ".symtab");
    const Elf64_Ehdr *header = elf64_getehdr(file->elf);
    const Elf_Data *data = table && header ? elf_getdata(table, NULL) : NULL;
    for (size_t i = 0; data && data->d_buf && i < data->d_size / sizeof(Elf64_Sym); i++) {
        Elf64_Sym symbol;
        memcpy(&symbol, (const char *)data->d_buf + i * sizeof symbol, sizeof symbol);
        const Elf64_Shdr *section = elf64_getshdr(elf_getscn(file->elf, symbol.st_shndx));
        if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || !section)
            continue;
        uint64_t start = symbol.st_value + (header->e_type == ET_REL ? section->sh_addr : 0);
        if (address - start < symbol.st_size)
            return elf_strptr(file->elf, elf64_getshdr(table)->sh_link, symbol.st_name);
    }
    return NULL;
}
