#include "backtracer/symbols/index/cache_writer.h"

#include <bsd/string.h>
#include <errno.h>
#include <sys/mman.h>

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/cache/cache_format.h"
#include "backtracer/symbols/dwarf/range_table.h"
#include "backtracer/symbols/dwarf/split_unit.h"
#include "backtracer/symbols/index/block_writer.h"

enum {
    PIECE_SIZE = 4096 /* section_peek() keeps nothing of an aligned piece this small */
};

/* Writes zeros up to a multiple of `size`, and returns the offset. */
static uint64_t pad(FILE *output, size_t size)
{
    for (size_t left = -(uint64_t)ftello(output) % size; left; left--)
        fputc(0, output);
    return ftello(output);
}

static uint64_t align(FILE *output)
{
    return pad(output, CACHE_ALIGNMENT);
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
    Elf64_Shdr *headers; /* by number, with room for one more */
    size_t section_count;
    struct buffer names;
};

/* Every lookup reads these whole, so they are not worth packing. */
static bool is_scanned(const char *dwarf)
{
    return !dwarf || strcmp(dwarf, "aranges") == 0;
}

static bool copy_section(struct copy *copy, const Elf64_Shdr *original, const char *name,
                         Elf64_Shdr *header)
{
    const char *dwarf = dwarf_name(name);
    *header = *original;
    header->sh_name = copy->names.length;
    header->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    header->sh_offset = align(copy->output) - copy->start;
    buffer_format(&copy->names, "%s%s%c", dwarf ? ".debug_" : "", dwarf ? dwarf : name, '\0');
    if (!is_needed(original, name, dwarf)) {
        header->sh_type = SHT_NOBITS;
        return true;
    }
    struct reader stored = elf_file_contents(copy->file, original);
    struct section section = dwarf ? section_open(copy->file, dwarf) : section_over(stored);
    header->sh_size = section.size;
    return write_section(copy->output, section);
}

/* Those that are scanned, or the others. */
static bool copy_sections(struct copy *copy, bool scanned)
{
    Elf *elf = copy->file->elf;
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *each = NULL; (each = elf_nextscn(elf, each));) {
        const Elf64_Shdr *header = elf64_getshdr(each);
        const char *name = elf_strptr(elf, names, header->sh_name);
        name = name ? name : "";
        if (is_scanned(dwarf_name(name)) == scanned &&
            !copy_section(copy, header, name, &copy->headers[elf_ndxscn(each)]))
            return false;
    }
    return true;
}

/* Adds the names as a last section, then the section headers, and goes back for the ELF header. */
static void finish_copy(struct copy *copy)
{
    Elf64_Shdr names = {.sh_type = SHT_STRTAB,
                        .sh_offset = align(copy->output) - copy->start,
                        .sh_size = copy->names.length};
    fwrite(copy->names.bytes, 1, copy->names.length, copy->output);

    /* The first section holds both numbers, as it must where they pass 16 bits. */
    size_t last = copy->section_count;
    copy->headers[0] = (Elf64_Shdr){.sh_size = last + 1, .sh_link = last};
    copy->headers[last] = names;
    Elf64_Ehdr header = *elf64_getehdr(copy->file->elf);
    header.e_phoff = header.e_phnum = header.e_shnum = 0;
    header.e_shstrndx = SHN_XINDEX;
    header.e_shentsize = sizeof names;
    header.e_shoff = align(copy->output) - copy->start;
    fwrite(copy->headers, sizeof names, last + 1, copy->output);

    fseeko(copy->output, (off_t)copy->start, SEEK_SET);
    fwrite(&header, sizeof header, 1, copy->output);
    fseeko(copy->output, 0, SEEK_END);
}

/*
 * Appends the file with its compressed sections inflated, and without its code, data and macros.
 * Sections keep their numbers. False if one is corrupt. With `packed_size`, the packed part of the
 * contents ends before the sections that are scanned.
 */
static bool write_copy(FILE *output, const struct elf_file *file, uint64_t *packed_size)
{
    struct copy copy = {output, file, align(output)};
    elf_getshdrnum(file->elf, &copy.section_count);
    copy.headers = alloc_zeroed(copy.section_count + 1, sizeof *copy.headers);
    fwrite(&(Elf64_Ehdr){0}, sizeof(Elf64_Ehdr), 1, output);
    buffer_append(&copy.names, "", 1);
    bool is_sound = copy_sections(&copy, false);
    if (packed_size)
        *packed_size = pad(output, CACHE_PLAIN_BLOCK_SIZE);
    is_sound = is_sound && copy_sections(&copy, true);
    if (is_sound)
        finish_copy(&copy);
    free(copy.headers);
    buffer_deinit(&copy.names);
    return is_sound;
}

struct writer {
    FILE *output; /* takes the contents */
    uint64_t packed_size;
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
    if (!writer->problem &&
        !write_copy(writer->output, file, role == CACHE_DEBUG_FILE ? &writer->packed_size : NULL))
        writer->problem = alloc_format("the DWARF in %s is corrupt", file->path);
    end_member(writer, member, file->path);
}

static void add_table(struct writer *writer, enum cache_role role, const struct buffer *table)
{
    struct cache_member member = {role, 0, align(writer->output)};
    fwrite(buffer_text(table), 1, table->length, writer->output);
    end_member(writer, member, "");
}

static void add_tables(struct writer *writer, struct dwarf_file *file)
{
    CLEANUP(range_tables_deinit) struct range_tables tables;
    AUTO_BUFFER struct buffer unit_headers = {0};
    range_tables_init(&tables, file);
    unit_map_list_headers(&file->map, &unit_headers);
    add_table(writer, CACHE_BRANCHES, &tables.branches);
    add_table(writer, CACHE_SEQUENCES, &tables.sequences);
    add_table(writer, CACHE_UNIT_HEADERS, &unit_headers);
    add_table(writer, CACHE_RESUMPTIONS, &tables.resumptions);
    add_table(writer, CACHE_LANDMARKS, &tables.landmarks);
}

/* It comes after the other files, since it ends the packed part. NULL if there is a problem. */
static struct block_writer *add_debug_file(struct writer *writer, const struct elf_file *debug_file,
                                           int entry)
{
    uint64_t start = align(writer->output);
    add_member(writer, CACHE_DEBUG_FILE, 0, debug_file);
    if (writer->problem)
        return NULL;

    /* From here on the copy is read: the original would be inflated whole. */
    size_t size = ftello(writer->output);
    int fd = fileno(writer->output);
    void *written = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    struct reader member = reader_over(written, size);
    reader_take(&member, start);
    struct elf_file copy;
    const char *problem =
        written == MAP_FAILED ? strerror(errno) : elf_file_open_part(&copy, member, "");
    if (problem) {
        writer->problem = alloc_format("cannot read its entry back: %s", problem);
        return NULL;
    }
    struct dwarf_file *file = dwarf_file_open(&copy, "");
    struct block_writer *blocks = block_writer_start(
        entry, (struct packed_part){fd, reader_over(written, writer->packed_size),
                                    section_load_all(&file->sections[SECTION_INFO]),
                                    section_load_all(&file->sections[SECTION_ABBREV])});
    add_tables(writer, file);
    return blocks;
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
static int finish(struct writer *writer, struct block_writer *blocks, const char *build_id)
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
    return block_writer_finish(blocks, &header);
}

char *cache_writer_run(int output, FILE *scratch, const struct debug_search *search,
                       const struct elf_file *debug_file)
{
    struct writer writer = {scratch};
    fwrite(&(struct cache_header){0}, sizeof(struct cache_header), 1, scratch);
    struct elf_file shared = {0};
    if (debug_search_shared(search, debug_file, &shared))
        add_member(&writer, CACHE_SHARED_FILE, 0, &shared);
    add_split_files(&writer, search, debug_file);
    struct block_writer *blocks = add_debug_file(&writer, debug_file, output);

    int error = writer.problem ? 0 : finish(&writer, blocks, search->image->build_id);
    buffer_deinit(&writer.directory);
    return error ? alloc_format("cannot write its entry: %s", strerror(error)) : writer.problem;
}
