#include "backtracer/symbols/index/cache_writer.h"

#include <bsd/string.h>
#include <errno.h>
#include <sys/mman.h>

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/cache/cache_format.h"
#include "backtracer/symbols/cache/checked_map.h"
#include "backtracer/symbols/dwarf/range_table.h"
#include "backtracer/symbols/dwarf/split_unit.h"
#include "backtracer/symbols/index/elf_copy.h"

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
    struct cache_member member = {role, unit_id, elf_copy_align(writer->output)};
    if (!writer->problem && !elf_copy_write(writer->output, file))
        writer->problem = alloc_format("the DWARF in %s is corrupt", file->path);
    end_member(writer, member, file->path);
}

static void add_table(struct writer *writer, enum cache_role role, const struct buffer *table)
{
    struct cache_member member = {role, 0, elf_copy_align(writer->output)};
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
    struct dwarf_file *file = dwarf_file_open(debug_file);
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
