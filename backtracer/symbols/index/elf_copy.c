#include "backtracer/symbols/index/elf_copy.h"

#include "backtracer/base/alloc.h"
#include "backtracer/base/buffer.h"
#include "backtracer/symbols/elf/section.h"

enum {
    PIECE_SIZE = 4096 /* section_peek() keeps nothing of an aligned piece this small */
};

uint64_t elf_copy_align(FILE *output)
{
    static const uint64_t zeros;
    fwrite(&zeros, 1, -(uint64_t)ftello(output) % sizeof zeros, output);
    return ftello(output);
}

static const char *after_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* "info" for .debug_info and .zdebug_info. NULL for a section that is not DWARF. */
static const char *dwarf_name(const char *name)
{
    const char *rest = after_prefix(name, ".debug_");
    return rest ? rest : after_prefix(name, ".zdebug_");
}

static bool is_needed(const Elf64_Shdr *header, const char *name, const char *dwarf)
{
    static const char *const unread[] = {"loc", "mac", "pub", "gnu_pub", "names", "types", "frame"};
    if (header->sh_type == SHT_NOBITS)
        return false;
    for (size_t i = 0; dwarf && i < COUNT_OF(unread); i++) {
        if (after_prefix(dwarf, unread[i]))
            return false;
    }
    return dwarf || header->sh_type == SHT_SYMTAB || header->sh_type == SHT_DYNSYM ||
           header->sh_type == SHT_STRTAB || header->sh_type == SHT_NOTE ||
           strcmp(name, ".gnu_debugaltlink") == 0;
}

static bool write_section(FILE *output, struct section section)
{
    for (uint64_t offset = 0; offset < section.size && !ferror(output); offset += PIECE_SIZE) {
        struct reader piece = section_peek(&section, offset, PIECE_SIZE);
        if (!piece.at)
            return false;
        fwrite(piece.at, 1, piece.left, output);
    }
    return !section.is_corrupt;
}

/* One copy in the making. */
struct copy {
    FILE *output;
    const struct elf_file *file;
    uint64_t start;
    struct buffer headers, names;
};

static bool copy_section(struct copy *copy, const Elf64_Shdr *original, const char *name)
{
    const char *dwarf = dwarf_name(name);
    Elf64_Shdr header = *original;
    header.sh_name = copy->names.length;
    header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    header.sh_offset = elf_copy_align(copy->output) - copy->start;
    buffer_format(&copy->names, "%s%s%c", dwarf ? ".debug_" : "", dwarf ? dwarf : name, '\0');

    bool is_sound = true;
    if (is_needed(original, name, dwarf)) {
        struct reader stored = elf_file_contents(copy->file, original);
        struct section section = dwarf ? section_open(copy->file, dwarf) : section_over(stored);
        header.sh_size = section.size;
        is_sound = write_section(copy->output, section);
    } else {
        header.sh_type = SHT_NOBITS;
    }
    buffer_append(&copy->headers, &header, sizeof header);
    return is_sound;
}

/* Adds the names as a last section, then the section headers, and goes back for the ELF header. */
static void finish(struct copy *copy)
{
    Elf64_Shdr names = {.sh_type = SHT_STRTAB,
                        .sh_offset = elf_copy_align(copy->output) - copy->start,
                        .sh_size = copy->names.length};
    fwrite(copy->names.bytes, 1, copy->names.length, copy->output);

    /* The first section holds both numbers, as it must where they pass 16 bits. */
    size_t last = copy->headers.length / sizeof names + 1;
    Elf64_Shdr first = {.sh_size = last + 1, .sh_link = last};
    Elf64_Ehdr header = *elf64_getehdr(copy->file->elf);
    header.e_phoff = header.e_phnum = header.e_shnum = 0;
    header.e_shstrndx = SHN_XINDEX;
    header.e_shentsize = sizeof first;
    header.e_shoff = elf_copy_align(copy->output) - copy->start;
    buffer_append(&copy->headers, &names, sizeof names);
    fwrite(&first, sizeof first, 1, copy->output);
    fwrite(copy->headers.bytes, 1, copy->headers.length, copy->output);

    fseeko(copy->output, (off_t)copy->start, SEEK_SET);
    fwrite(&header, sizeof header, 1, copy->output);
    fseeko(copy->output, 0, SEEK_END);
}

bool elf_copy_write(FILE *output, const struct elf_file *file)
{
    struct copy copy = {output, file, elf_copy_align(output)};
    fwrite(&(Elf64_Ehdr){0}, sizeof(Elf64_Ehdr), 1, output);
    buffer_append(&copy.names, "", 1);
    size_t names = 0;
    elf_getshdrstrndx(file->elf, &names);
    bool is_sound = true;
    for (Elf_Scn *each = NULL; is_sound && (each = elf_nextscn(file->elf, each));) {
        const Elf64_Shdr *header = elf64_getshdr(each);
        const char *name = elf_strptr(file->elf, names, header->sh_name);
        is_sound = copy_section(&copy, header, name ? name : "");
    }
    if (is_sound)
        finish(&copy);
    buffer_deinit(&copy.headers);
    buffer_deinit(&copy.names);
    return is_sound;
}
