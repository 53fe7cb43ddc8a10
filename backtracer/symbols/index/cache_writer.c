#include "backtracer/symbols/index/cache_writer.h"

#include <bsd/string.h>
#include <errno.h>
#include <sys/mman.h>

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/cache/cache_format.h"
#include "backtracer/symbols/cache/checked_map.h"
#include "backtracer/symbols/dwarf/range_table.h"
#include "backtracer/symbols/dwarf/split_unit.h"

enum {
    PIECE_SIZE = 4096 /* section_peek() keeps nothing of an aligned piece this small */
};

/* Pads with zeros, and returns the offset. */
static uint64_t align(FILE *output)
{
    static const uint8_t zeros[CACHE_ALIGNMENT];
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
    static const char *const unread[] = {"mac", "pub", "gnu_pub", "names"};
    if (header->sh_type == SHT_NOBITS)
        return false;
    for (size_t i = 0; dwarf && i < COUNT_OF(unread); i++) {
        if (after_prefix(dwarf, unread[i]))
            return false;
    }
    return dwarf || header->sh_type == SHT_SYMTAB || header->sh_type == SHT_DYNSYM ||
           header->sh_type == SHT_STRTAB || header->sh_type == SHT_NOTE ||
           strcmp(name, ".gnu_debugaltlink") == 0 || strcmp(name, ".comment") == 0;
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

/* The copy of one ELF file, in the making. */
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
    header.sh_offset = align(copy->output) - copy->start;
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
static void finish_copy(struct copy *copy)
{
    Elf64_Shdr names = {.sh_type = SHT_STRTAB,
                        .sh_offset = align(copy->output) - copy->start,
                        .sh_size = copy->names.length};
    fwrite(copy->names.bytes, 1, copy->names.length, copy->output);

    /* The first section holds both numbers, as it must where they pass 16 bits. */
    size_t last = copy->headers.length / sizeof names + 1;
    Elf64_Shdr first = {.sh_size = last + 1, .sh_link = last};
    Elf64_Ehdr header = *elf64_getehdr(copy->file->elf);
    header.e_phoff = header.e_phnum = header.e_shnum = 0;
    header.e_shstrndx = SHN_XINDEX;
    header.e_shentsize = sizeof first;
    header.e_shoff = align(copy->output) - copy->start;
    buffer_append(&copy->headers, &names, sizeof names);
    fwrite(&first, sizeof first, 1, copy->output);
    fwrite(copy->headers.bytes, 1, copy->headers.length, copy->output);

    fseeko(copy->output, (off_t)copy->start, SEEK_SET);
    fwrite(&header, sizeof header, 1, copy->output);
    fseeko(copy->output, 0, SEEK_END);
}

/*
 * Appends the file for quick lookups: compressed sections inflated, and the code, the data and the
 * DWARF about variables and macros left out. Sections keep their numbers. False if one is corrupt.
 */
static bool write_copy(FILE *output, const struct elf_file *file)
{
    struct copy copy = {output, file, align(output)};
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
        finish_copy(&copy);
    buffer_deinit(&copy.headers);
    buffer_deinit(&copy.names);
    return is_sound;
}

struct writer {
    FILE *output;
    struct buffer directory;
    char *problem; /* the first one */
};

/* Lists what has been written from the member's offset on. */
static void end_member(struct writer *writer, struct cache_member member, const char *path)
{
    if (!writer->problem && (fflush(writer->output) != 0 || ferror(writer->output)))
        writer->problem = alloc_format("cannot write its entry: %s", strerror(errno));
    member.size = ftello(writer->output) - member.offset;
    buffer_append(&writer->directory, &member, sizeof member);
    buffer_append(&writer->directory, path, strlen(path) + 1);
}

static void add_member(struct writer *writer, enum cache_role role, uint64_t unit_id,
                       const struct elf_file *file)
{
    struct cache_member member = {role, unit_id, align(writer->output)};
    if (!writer->problem && !write_copy(writer->output, file))
        writer->problem = alloc_format("the DWARF in %s is corrupt", file->path);
    end_member(writer, member, file->path);
}

static void add_table(struct writer *writer, enum cache_role role, const struct buffer *table)
{
    struct cache_member member = {role, 0, align(writer->output)};
    fwrite(buffer_text(table), 1, table->length, writer->output);
    end_member(writer, member, "");
}

/* Reads the debug file's copy, the only member so far: the original would be inflated whole. */
static void add_range_tables(struct writer *writer)
{
    if (writer->problem)
        return;
    size_t size = ftello(writer->output);
    void *written = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fileno(writer->output), 0);
    struct reader member = reader_over(written, size);
    reader_take(&member, sizeof(struct cache_header));
    struct elf_file copy;
    const char *problem =
        written == MAP_FAILED ? strerror(errno) : elf_file_open_part(&copy, member, "");
    if (problem) {
        writer->problem = alloc_format("cannot read its entry back: %s", problem);
        return;
    }
    AUTO_BUFFER struct buffer branches = {0};
    AUTO_BUFFER struct buffer sequences = {0};
    range_table_make_both(&copy, &branches, &sequences);
    add_table(writer, CACHE_BRANCHES, &branches);
    add_table(writer, CACHE_SEQUENCES, &sequences);
}

/* Resolves every skeleton as a lookup would, and keeps the files that this turns up. */
static void add_split_files(struct writer *writer, const struct debug_search *search,
                            const struct elf_file *debug_file)
{
    struct dwarf_file *file = dwarf_file_open(debug_file, "");
    if (!file->sections[SECTION_ADDR].size)
        return; /* where skeletons keep their addresses */

    struct split_units units = {.search = search};
    for (size_t i = 0; !writer->problem && unit_map_reach(&file->map, i); i++) {
        struct scope_tree tree = {0};
        if (!dwarf_file_root(file, &file->map.units[i], UNIT_ROOT_ONLY, &tree.root))
            continue;
        units.dwo_file.elf = NULL;
        split_units_resolve(&units, &tree);
        if (units.dwo_file.elf)
            add_member(writer, CACHE_SPLIT_FILE, units.dwo_id, &units.dwo_file);
    }
    if (units.package_file.elf)
        add_member(writer, CACHE_PACKAGE, 0, &units.package_file);
}

/* Returns 0 or an errno. */
static int finish(struct writer *writer, const char *build_id)
{
    FILE *output = writer->output;
    struct cache_header header = {.version = CACHE_VERSION, .directory = ftello(output)};
    header.size = header.directory + writer->directory.length;
    memcpy(header.magic, CACHE_MAGIC, sizeof header.magic);
    strlcpy(header.build_id, build_id, sizeof header.build_id);

    fwrite(writer->directory.bytes, 1, writer->directory.length, output);
    if (fseeko(output, 0, SEEK_SET) != 0 || fwrite(&header, sizeof header, 1, output) != 1 ||
        fflush(output) != 0 || ferror(output))
        return errno;
    return checked_map_seal(fileno(output), header.size);
}

char *cache_writer_run(FILE *output, const struct debug_search *search,
                       const struct elf_file *debug_file)
{
    struct writer writer = {output};
    fwrite(&(struct cache_header){0}, sizeof(struct cache_header), 1, output);
    add_member(&writer, CACHE_DEBUG_FILE, 0, debug_file);
    add_range_tables(&writer);
    struct elf_file shared = {0};
    if (debug_search_shared(search, debug_file, &shared))
        add_member(&writer, CACHE_SHARED_FILE, 0, &shared);
    add_split_files(&writer, search, debug_file);

    int error = writer.problem ? 0 : finish(&writer, search->image->build_id);
    buffer_deinit(&writer.directory);
    return error ? alloc_format("cannot write its entry: %s", strerror(error)) : writer.problem;
}
