#include "backtracer/symbols/cache/cache_entry.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/cache/checked_map.h"
#include "backtracer/symbols/elf/section.h"
#include "backtracer/symbols/elf/symbol_table.h"

static void ignore(struct cache_entry *entry, const char *why)
{
    entry->directory = (struct reader){0};
    results_note(entry->results, NOTE_CACHE_IGNORED, "%s was not used: %s", entry->path, why);
}

struct file_start {
    struct cache_header header;
    struct cache_packing packing;
};

static const char *check_header(const struct file_start *start, uint64_t file_size,
                                const char *build_id)
{
    const struct cache_header *header = &start->header;
    if (memcmp(header->magic, CACHE_MAGIC, MIN(file_size, sizeof header->magic)) != 0)
        return "it is not a cache entry";
    if (file_size < sizeof *start)
        return "it is truncated";
    if (header->version < 1 || header->version > CACHE_VERSION)
        return "it is of a version that this release cannot read";
    if (strncmp(header->build_id, build_id, sizeof header->build_id) != 0)
        return "it is from another build";
    uint64_t expected_size = checked_map_file_size(header->size, start->packing);
    if (expected_size == UINT64_MAX || expected_size < file_size ||
        header->directory >= header->size)
        return "it is corrupt";
    if (expected_size > file_size)
        return "it is truncated";
    return NULL;
}

static const char *map_entry(struct cache_entry *entry, const char *build_id)
{
    struct file_start start = {0};
    AUTO_CLOSE int fd = open(entry->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || pread(fd, &start, sizeof start, 0) < 0)
        return strerror(errno);
    if (start.header.version == 1)
        start.packing = (struct cache_packing){0};
    const char *problem = check_header(&start, status.st_size, build_id);
    if (problem)
        return problem;
    entry->map = checked_map_open(fd, start.header.size, start.packing);
    if (!entry->map)
        return strerror(errno);
    struct reader contents = checked_map_contents(entry->map);
    /* This is the first read of the header that is checked. */
    if (contents.left < sizeof start.header ||
        memcmp(contents.at, &start.header, sizeof start.header) != 0)
        return "it is corrupt";
    entry->contents = entry->directory = contents;
    reader_take(&entry->directory, start.header.directory);
    return NULL;
}

void cache_entry_open(struct cache_entry *entry, const char *directory, const char *build_id,
                      struct results *results)
{
    *entry = (struct cache_entry){.results = results};
    /* An ID from a saved report is anybody's text, and must not steer the path. */
    if (!directory || !build_id || !*build_id || build_id[strspn(build_id, "0123456789abcdef")])
        return;
    struct stat status;
    if (stat(directory, &status) != 0 || !S_ISDIR(status.st_mode)) {
        results_note(results, NOTE_CACHE_IGNORED,
                     "the cache %s is not a directory that can be read", directory);
        return;
    }

    entry->path = alloc_format(CACHE_PATH_FORMAT, directory, build_id);
    const char *problem;
    if (stat(entry->path, &status) != 0)
        problem = errno == ENOENT ? NULL : strerror(errno);
    else if (!S_ISREG(status.st_mode))
        problem = "it is not a regular file";
    else
        problem = map_entry(entry, build_id);
    if (problem)
        ignore(entry, problem);
}

bool cache_entry_is_sound(const struct cache_entry *entry)
{
    return !checked_map_is_damaged(entry->map);
}

bool cache_entry_close(struct cache_entry *entry)
{
    bool is_sound = cache_entry_is_sound(entry);
    checked_map_close(entry->map);
    if (!is_sound)
        ignore(entry, "it is corrupt");
    free(entry->path);
    *entry = (struct cache_entry){0};
    return is_sound;
}

void cache_entry_read_all(struct cache_entry *entry)
{
    if (cache_entry_has_members(entry))
        checked_map_open_all(entry->map);
}

/* Empty if there is no such member. */
static struct reader find_member(const struct cache_entry *entry, enum cache_role role,
                                 uint64_t unit_id, const char **path)
{
    struct cache_member member;
    for (struct reader rest = entry->directory; rest.left > sizeof member;) {
        memcpy(&member, rest.at, sizeof member);
        reader_take(&rest, sizeof member);
        *path = reader_string(&rest);
        if (member.role != role || member.unit_id != unit_id || member.offset % CACHE_ALIGNMENT)
            continue;
        struct reader contents = entry->contents;
        reader_take(&contents, member.offset);
        return reader_take(&contents, member.size);
    }
    return (struct reader){0};
}

bool cache_entry_member(const struct cache_entry *entry, enum cache_role role, uint64_t unit_id,
                        struct elf_file *found)
{
    const char *path = "";
    struct reader member = find_member(entry, role, unit_id, &path);
    return member.left && !elf_file_open_part(found, member, path);
}

/* One build can come with more or less: without its symbol table, or with its lines alone. */
static bool holds_more(const struct elf_file *file, const struct elf_file *other)
{
    return symbol_table_of(file, SHT_SYMTAB).count > symbol_table_of(other, SHT_SYMTAB).count ||
           section_open(file, "info").size > section_open(other, "info").size ||
           section_open(file, "line").size > section_open(other, "line").size;
}

bool cache_entry_debug_file(struct cache_entry *entry, const struct elf_file *at_hand,
                            struct elf_file *found)
{
    if (!cache_entry_has_members(entry))
        return false;
    if (!cache_entry_member(entry, CACHE_DEBUG_FILE, 0, found)) {
        ignore(entry, "it is corrupt");
    } else if (holds_more(at_hand, found)) {
        AUTO_FREE char *why = alloc_format("it is stale, since %s holds more", at_hand->path);
        ignore(entry, why);
        elf_file_close(found);
    } else {
        const char *no_path;
        entry->branches = find_member(entry, CACHE_BRANCHES, 0, &no_path);
        entry->sequences = find_member(entry, CACHE_SEQUENCES, 0, &no_path);
        entry->unit_headers = find_member(entry, CACHE_UNIT_HEADERS, 0, &no_path);
        entry->resumptions = find_member(entry, CACHE_RESUMPTIONS, 0, &no_path);
        entry->landmarks = find_member(entry, CACHE_LANDMARKS, 0, &no_path);
    }
    return found->elf != NULL;
}
