#include "backtracer/symbols/go/loaded_file.h"

enum {
    CACHE_SIZE = 1 << 20
};

static Elf64_Rela relocation_at(struct reader relocations, size_t index)
{
    Elf64_Rela relocation;
    memcpy(&relocation, relocations.at + index * sizeof relocation, sizeof relocation);
    return relocation;
}

/* Linkers put these first, in the order of their addresses. */
static struct reader find_relative_relocations(const struct elf_file *file)
{
    struct reader all = elf_file_contents(file, elf_file_section(file, ".rela.dyn"));
    size_t count = 0;
    for (; count < all.left / sizeof(Elf64_Rela); count++) {
        uint64_t type = ELF64_R_TYPE(relocation_at(all, count).r_info);
        if (type != R_X86_64_RELATIVE && type != R_AARCH64_RELATIVE)
            break;
    }
    return reader_take(&all, count * sizeof(Elf64_Rela));
}

/* lld leaves zeros where the pointers go. */
static void relocate(struct reader relocations, const struct memory_read *read)
{
    size_t count = relocations.left / sizeof(Elf64_Rela);
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (relocation_at(relocations, middle).r_offset < read->address)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < count; low++) {
        Elf64_Rela relocation = relocation_at(relocations, low);
        uint64_t offset = relocation.r_offset - read->address;
        if (offset >= read->size || read->size - offset < sizeof relocation.r_addend)
            return;
        memcpy((char *)read->into + offset, &relocation.r_addend, sizeof relocation.r_addend);
    }
}

static bool copy_segment(const struct elf_file *file, const Elf64_Phdr *segment,
                         const struct memory_read *read)
{
    uint64_t start = MAX(read->address, segment->p_vaddr);
    uint64_t into = start - read->address;
    uint64_t within = start - segment->p_vaddr;
    if (segment->p_type != PT_LOAD || into >= read->size || within >= segment->p_filesz)
        return false;
    struct reader bytes = reader_over(file->bytes, file->size);
    reader_take(&bytes, segment->p_offset);
    reader_take(&bytes, within);
    bytes = reader_take(&bytes, MIN(read->size - into, segment->p_filesz - within));
    if (bytes.left)
        memcpy((char *)read->into + into, bytes.at, bytes.left);
    return bytes.left;
}

static void read_loaded(void *source, struct memory_read *reads, size_t count)
{
    const struct loaded_file *loaded = source;
    for (struct memory_read *read = reads; read < reads + count; read++) {
        memset(read->into, 0, read->size);
        read->succeeded = false;
        for (size_t i = 0; i < loaded->image.header.e_phnum; i++)
            read->succeeded |= copy_segment(loaded->file, &loaded->image.segments[i], read);
        relocate(loaded->relocations, read);
    }
}

bool loaded_file_open(struct loaded_file *loaded, const struct elf_file *file)
{
    *loaded = (struct loaded_file){file, find_relative_relocations(file)};
    struct image *image = &loaded->image;
    struct reader bytes = reader_over(file->bytes, file->size);
    if (bytes.left < sizeof image->header)
        return false;
    memcpy(&image->header, bytes.at, sizeof image->header);
    reader_take(&bytes, image->header.e_phoff);
    bytes = reader_take(&bytes, image->header.e_phnum * sizeof(Elf64_Phdr));
    if (!bytes.left || bytes.left > sizeof image->segments)
        return false;
    memcpy(image->segments, bytes.at, bytes.left);
    for (size_t i = 0; i < image->header.e_phnum; i++)
        image->end = MAX(image->end, image->segments[i].p_vaddr + image->segments[i].p_memsz);
    loaded->memory = page_cache_create(read_loaded, loaded, CACHE_SIZE);
    return true;
}

void loaded_file_close(struct loaded_file *loaded)
{
    if (loaded->memory)
        page_cache_destroy(loaded->memory);
}
