#include "backtracer/unwind/file_cfi.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/unwind/cfi_table.h"

struct file_tables {
    struct file_tables *next;
    const struct image *image;
    struct cfi_table eh_frame, debug_frame;
    bool debug_frame_was_sought;
};

static struct file_tables *tables_for(struct file_cfi *cfi, struct process *process,
                                      struct image *image)
{
    for (struct file_tables *tables = cfi->opened; tables; tables = tables->next) {
        if (tables->image == image)
            return tables;
    }
    struct file_tables *tables = alloc_zeroed(1, sizeof *tables);
    *tables = (struct file_tables){.next = cfi->opened, .image = image};
    cfi->opened = tables;

    elf_version(EV_CURRENT);
    int fd = image_file(image, process->target);
    tables->eh_frame.elf = fd >= 0 ? elf_begin(fd, ELF_C_READ_MMAP, NULL) : NULL;
    tables->eh_frame.rules = dwarf_getcfi_elf(tables->eh_frame.elf);
    return tables;
}

static const Elf_Data *plain_debug_frame(Elf *elf)
{
    size_t names;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        const char *name = header ? elf_strptr(elf, names, header->sh_name) : NULL;
        if (name && strcmp(name, ".debug_frame") == 0 && !(header->sh_flags & SHF_COMPRESSED))
            return elf_rawdata(section, NULL);
    }
    return NULL;
}

static struct cfi_table open_debug_frame(const struct file_cfi *cfi, struct image *image, Elf *elf)
{
    const Elf_Data *plain = plain_debug_frame(elf);
    if (plain && plain->d_buf)
        return cfi_table_open(CFI_DEBUG_FRAME, plain->d_buf, plain->d_size, 0);
    AUTO_BUFFER struct buffer section = {0};
    if (cfi->source.load)
        cfi->source.load(cfi->source.context, image, &section);
    return cfi_table_open(CFI_DEBUG_FRAME, section.bytes, section.length, 0);
}

void file_cfi_deinit(struct file_cfi *cfi)
{
    while (cfi->opened) {
        struct file_tables *tables = cfi->opened;
        cfi->opened = tables->next;
        cfi_table_close(&tables->eh_frame);
        cfi_table_close(&tables->debug_frame);
        free(tables);
    }
}

enum step_result file_cfi_step(struct file_cfi *cfi, struct process *process, uint64_t instruction,
                               const struct registers *frame, struct registers *caller)
{
    struct image *image = process_image_at(process, instruction);
    if (!image)
        return STEP_NOT_COVERED;
    struct file_tables *tables = tables_for(cfi, process, image);
    uint64_t offset = instruction - image->bias;
    enum step_result result =
        cfi_table_step(&tables->eh_frame, process->memory, offset, frame, caller);
    if (result != STEP_NOT_COVERED)
        return result;
    if (!tables->debug_frame_was_sought) {
        tables->debug_frame_was_sought = true;
        tables->debug_frame = open_debug_frame(cfi, image, tables->eh_frame.elf);
    }
    return cfi_table_step(&tables->debug_frame, process->memory, offset, frame, caller);
}
