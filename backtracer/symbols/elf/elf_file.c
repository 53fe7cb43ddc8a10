#include "backtracer/symbols/elf/elf_file.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <lzma.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/guard.h"

enum {
    EMBEDDED_SIZE_MAX = 256 << 20,
    EMBEDDED_STEP = 64 << 10
};

void build_id_format(char text[BUILD_ID_TEXT_SIZE], struct reader id)
{
    text[0] = '\0';
    for (size_t i = 0; id.left <= BUILD_ID_SIZE_MAX && i < id.left; i++)
        snprintf(text + 2 * i, 3, "%02x", id.at[i]);
}

static bool has_contents(const Elf64_Shdr *section)
{
    return section && section->sh_type != SHT_NOBITS && section->sh_size > 0;
}

static const char *inspect(struct elf_file *file)
{
    const Elf64_Ehdr *header = elf64_getehdr(file->elf);
    if (!header || header->e_ident[EI_DATA] != ELFDATA2LSB)
        return "it is not a 64-bit little-endian ELF file";

    /* libelf hands out pointers into the file, aligned or not. */
    if (header->e_shoff % _Alignof(Elf64_Shdr))
        return "its section headers are misaligned";
    /* libelf takes section headers that were cut off for none at all. */
    if (header->e_shoff && !elf_nextscn(file->elf, NULL))
        return "it is truncated";
    for (Elf_Scn *each = NULL; (each = elf_nextscn(file->elf, each));) {
        const Elf64_Shdr *section = elf64_getshdr(each);
        if (!section || elf_file_contents(file, section).failed)
            return "it is truncated or corrupt";
    }

    const void *id;
    ssize_t id_size = dwelf_elf_gnu_build_id(file->elf, &id);
    if (id_size > 0)
        build_id_format(file->build_id, reader_over(id, (size_t)id_size));
    return NULL;
}

static void begin_opening(void)
{
    elf_version(EV_CURRENT);
    errno = 0;
}

static const char *finish_opening(struct elf_file *file)
{
    const char *problem = inspect(file);
    /* libelf fails in the same way for lack of memory, which is no fault of the file's. */
    if (errno == ENOMEM && (problem || !*file->build_id))
        guard_abandon(GUARD_OUT_OF_MEMORY);
    if (problem)
        elf_file_close(file);
    return problem;
}

const char *elf_file_open(struct elf_file *file, int fd, const char *path)
{
    begin_opening();
    struct stat status;
    if (fstat(fd, &status) != 0)
        return strerror(errno);
    *file = (struct elf_file){.path = alloc_string(path), status.st_dev, status.st_ino};
    file->elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (elf_kind(file->elf) == ELF_K_ELF)
        file->bytes = alloc_check(elf_rawfile(file->elf, &file->size));
    return finish_opening(file);
}

const char *elf_file_open_part(struct elf_file *file, struct reader part, const char *path)
{
    begin_opening();
    *file = (struct elf_file){
        .path = path ? alloc_string(path) : NULL, .bytes = (uint8_t *)part.at, .size = part.left};
    file->elf = elf_memory((char *)file->bytes, file->size);
    return finish_opening(file);
}

void elf_file_close(struct elf_file *file)
{
    elf_end(file->elf);
    if (!file->path)
        free(file->bytes);
    free(file->path);
    *file = (struct elf_file){0};
}

const char *elf_file_open_embedded(struct elf_file *file, struct reader packed)
{
    lzma_stream stream = {.next_in = packed.at, .avail_in = packed.left};
    lzma_ret status = lzma_stream_decoder(&stream, EMBEDDED_SIZE_MAX, 0);
    uint8_t *bytes = NULL;
    size_t capacity = 0;
    while (status == LZMA_OK && stream.total_out < EMBEDDED_SIZE_MAX) {
        bytes = alloc_grow(bytes, &capacity, stream.total_out + EMBEDDED_STEP, 1);
        stream.next_out = bytes + stream.total_out;
        stream.avail_out = capacity - stream.total_out;
        status = lzma_code(&stream, LZMA_FINISH);
    }
    size_t size = stream.total_out;
    lzma_end(&stream);
    if (status == LZMA_STREAM_END)
        return elf_file_open_part(file, reader_over(bytes, size), NULL);
    free(bytes);
    if (status == LZMA_MEM_ERROR)
        guard_abandon(GUARD_OUT_OF_MEMORY);
    return status == LZMA_OK ? "it unpacks to more than 256 MiB" : "it is not valid xz data";
}

const Elf64_Shdr *elf_file_section(const struct elf_file *file, const char *name)
{
    size_t names;
    if (elf_getshdrstrndx(file->elf, &names) != 0)
        return NULL;
    for (Elf_Scn *each = NULL; (each = elf_nextscn(file->elf, each));) {
        const Elf64_Shdr *section = elf64_getshdr(each);
        const char *its_name = elf_strptr(file->elf, names, section->sh_name);
        if (its_name && strcmp(its_name, name) == 0 && has_contents(section))
            return section;
    }
    return NULL;
}

const Elf64_Shdr *elf_file_section_of_type(const struct elf_file *file, uint32_t type)
{
    for (Elf_Scn *each = NULL; (each = elf_nextscn(file->elf, each));) {
        const Elf64_Shdr *section = elf64_getshdr(each);
        if (section->sh_type == type && has_contents(section))
            return section;
    }
    return NULL;
}

struct reader elf_file_contents(const struct elf_file *file, const Elf64_Shdr *section)
{
    if (!has_contents(section))
        return (struct reader){0};
    struct reader whole = reader_over(file->bytes, file->size);
    reader_take(&whole, section->sh_offset);
    return reader_take(&whole, section->sh_size);
}

bool elf_file_has_dwarf(const struct elf_file *file)
{
    return elf_file_section(file, ".debug_info") || elf_file_section(file, ".zdebug_info");
}
