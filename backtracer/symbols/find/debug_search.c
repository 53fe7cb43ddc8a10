#include "backtracer/symbols/find/debug_search.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/bytes/deflate.h"
#include "backtracer/symbols/find/debug_download.h"
#include "backtracer/symbols/find/directory_walk.h"

/* One search for one file. */
struct file_query {
    const struct debug_search *search;
    struct elf_file *found;

    const char *build_id; /* "" if there is none to go by */
    const char *link;     /* the name in .gnu_debuglink, which comes with `crc` */
    uint32_t crc;
    struct debug_check check;        /* if set, it decides instead */
    const struct elf_file *not_this; /* a debug link may have the name of the image itself */

    /* For a walk. Only a file called `namesake`, with or without ".debug", is worth a refusal. */
    const char *namesake;
    bool needs_dwarf;  /* a stripped copy has the same build ID */
    char *second_best; /* the path of a copy that has at least a symbol table */

    char *refusal; /* the first one */
    enum note_code refusal_note;
};

static bool refuse(struct file_query *query, enum note_code note, const char *path, const char *why)
{
    if (!query->refusal) {
        query->refusal = alloc_format("%s was not used: %s", path, why);
        query->refusal_note = note;
    }
    return false;
}

static bool conclude(struct file_query *query, bool found)
{
    if (!found && query->refusal)
        results_note(query->search->results, query->refusal_note, "%s", query->refusal);
    free(query->refusal);
    free(query->second_best);
    return found;
}

static bool is_same_file(const struct stat *status, const struct elf_file *file)
{
    return file && file->path && file->device == status->st_dev && file->inode == status->st_ino;
}

static bool is_wanted_build(const struct file_query *query, const struct elf_file *file)
{
    if (query->check.accept)
        return query->check.accept(file, query->check.argument);
    if (*query->build_id && *file->build_id)
        return strcmp(query->build_id, file->build_id) == 0;
    return query->link && deflate_crc32(file->bytes, file->size) == query->crc;
}

/* Steps `rest`, which may be NULL, through a list joined by ':'. */
static bool next_directory(const char **rest, char directory[PATH_MAX])
{
    if (!*rest)
        return false;
    *rest += strspn(*rest, ":");
    size_t length = strcspn(*rest, ":");
    snprintf(directory, PATH_MAX, "%.*s", (int)length, *rest);
    *rest += length;
    return length;
}

/* The names in a foreign image, its own included, may lead only into the debug directories. */
static bool may_open(const struct debug_search *search, const char *path)
{
    char directory[PATH_MAX];
    for (const char *rest = search->directories; next_directory(&rest, directory);) {
        size_t length = strlen(directory);
        if (strncmp(path, directory, length) == 0 && path[length] == '/' &&
            !strstr(path + length, "/.."))
            return true;
    }
    return !search->image->is_foreign;
}

static bool try_file(struct file_query *query, const char *path)
{
    /* Look first, since merely opening a device can have effects. */
    struct stat status;
    if (stat(path, &status) != 0 || is_same_file(&status, query->not_this))
        return false;
    if (!S_ISREG(status.st_mode))
        return refuse(query, NOTE_DEBUG_FILE_UNREADABLE, path, "it is not a regular file");
    if (!status.st_size) /* as in /proc, where reading can have effects too */
        return refuse(query, NOTE_DEBUG_FILE_UNREADABLE, path, "it is empty");

    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    const char *problem = fd < 0 ? strerror(errno) : elf_file_open(query->found, fd, path);
    if (problem)
        return refuse(query, NOTE_DEBUG_FILE_UNREADABLE, path, problem);
    if (is_wanted_build(query, query->found))
        return true;
    elf_file_close(query->found);
    return refuse(query, NOTE_DEBUG_FILE_MISMATCH, path, "it is from another build");
}

static PRINTF_LIKE(2) bool try_path(struct file_query *query, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    return length < PATH_MAX && may_open(query->search, path) && try_file(query, path);
}

/* Tries DIRECTORY/`relative` for each debug directory. */
static bool try_directories(struct file_query *query, const char *relative)
{
    char directory[PATH_MAX];
    for (const char *rest = query->search->directories; next_directory(&rest, directory);) {
        if (try_path(query, "%s/%s", directory, relative + (*relative == '/')))
            return true;
    }
    return false;
}

/* An ID from a saved report is anybody's text, and must not steer a path or a URL. */
static bool is_sound_id(const char *id)
{
    return strlen(id) > 2 && !id[strspn(id, "0123456789abcdef")];
}

static bool try_build_id(struct file_query *query)
{
    const char *id = query->build_id;
    if (!is_sound_id(id))
        return false;
    AUTO_FREE char *relative = alloc_format(".build-id/%.2s/%s.debug", id, id + 2);
    return try_directories(query, relative);
}

/* With the last slash. */
static int directory_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

static bool try_walked_file(const char *path, void *argument)
{
    struct file_query *query = argument;
    const char *name = basename(path);
    size_t length = strlen(query->namesake);
    bool is_namesake = strncmp(name, query->namesake, length) == 0 &&
                       (!name[length] || strcmp(name + length, ".debug") == 0);
    if (!*query->build_id && !is_namesake)
        return false;

    struct file_query attempt = *query;
    attempt.refusal = NULL;
    attempt.link = NULL; /* or each file without a build ID would be read whole */
    bool matches = try_file(&attempt, path);
    if (attempt.refusal && attempt.refusal_note == NOTE_DEBUG_FILE_MISMATCH && is_namesake)
        refuse(query, NOTE_DEBUG_FILE_MISMATCH, path, "it is from another build");
    free(attempt.refusal);
    if (!matches || !query->needs_dwarf || elf_file_has_dwarf(query->found))
        return matches;

    /* A Go program keeps its own table of names, however it is stripped. */
    if (!query->second_best && (elf_file_section_of_type(query->found, SHT_SYMTAB) ||
                                elf_file_section(query->found, ".go.buildinfo")))
        query->second_best = alloc_string(path);
    elf_file_close(query->found);
    return false;
}

/* Tries every file in the debug directories, or without a build ID every `namesake`. */
static bool try_every_file(struct file_query *query, const char *namesake)
{
    query->namesake = basename(namesake);
    char directory[PATH_MAX];
    for (const char *rest = query->search->directories; next_directory(&rest, directory);) {
        enum walk_outcome outcome = directory_walk(directory, try_walked_file, query);
        if (outcome == WALK_FOUND)
            return true;
        if (outcome == WALK_CUT_SHORT)
            results_note(query->search->results, NOTE_DEBUG_INFO_LIMIT,
                         "only %d entries and %d levels of %s were searched; narrow debug-dir",
                         WALK_ENTRIES_MAX, WALK_DEPTH_MAX, directory);
    }
    return false;
}

static bool try_debuginfod(struct file_query *query)
{
    const struct debug_search *search = query->search;
    if (!search->may_download || !is_sound_id(query->build_id))
        return false;
    AUTO_FREE char *path =
        debug_download(query->build_id, search->download_deadline, search->results);
    return path && try_file(query, path);
}

static bool try_debug_link(struct file_query *query, const char *image_path)
{
    if (!query->link)
        return false;
    int length = directory_length(image_path);
    AUTO_FREE char *beside = alloc_format("%.*s%s", length, image_path, query->link);
    const char *root = query->search->image->root ? query->search->image->root : "";
    return try_path(query, "%s%s", root, beside) ||
           try_path(query, "%s%.*s.debug/%s", root, length, image_path, query->link) ||
           try_directories(query, beside) || try_directories(query, query->link);
}

bool debug_search_image(const struct debug_search *search, struct elf_file *found)
{
    const struct report_image *image = search->image;
    struct file_query query = {.search = search, .found = found, .build_id = image->build_id};
    if (image->fd < 0) {
        bool can_check = image->build_id && image->path && image->path[0] == '/';
        return conclude(&query, can_check && try_path(&query, "%s", image->path));
    }

    const char *path = image->path ? image->path : "";
    const char *problem = elf_file_open(found, image->fd, path);
    return conclude(&query, !problem || refuse(&query, NOTE_DEBUG_FILE_UNREADABLE, path, problem));
}

bool debug_search_separate(const struct debug_search *search, const struct elf_file *image_file,
                           struct elf_file *found)
{
    const char *build_id = search->image->build_id;
    struct file_query query = {
        .search = search,
        .found = found,
        .build_id = build_id ? build_id : image_file->build_id,
        .not_this = image_file,
        .needs_dwarf = true,
    };
    if (image_file->elf)
        query.link = dwelf_elf_gnu_debuglink(image_file->elf, &query.crc);
    bool is_found = try_build_id(&query) || try_debug_link(&query, image_file->path);
    /* To learn whether a cache entry is stale is not worth a directory walk or a download. */
    if (is_found || cache_entry_has_members(search->cached))
        return conclude(&query, is_found);
    const char *path = search->image->path ? search->image->path : "";
    return conclude(&query, (*query.build_id && try_every_file(&query, path)) ||
                                try_debuginfod(&query) ||
                                (query.second_best && try_file(&query, query.second_best)));
}

static bool try_shared_name(struct file_query *query, const char *name, const char *debug_path)
{
    /* Packages name it by its installed path, and may have been unpacked somewhere else. */
    const char *tail = strstr(name, "/.dwz/");
    if (tail && try_directories(query, tail))
        return true;
    if (*name == '/')
        return try_path(query, "%s", name);
    /* The name is relative to the real file, not to a link in .build-id. */
    AUTO_FREE char *real = may_open(query->search, debug_path) ? realpath(debug_path, NULL) : NULL;
    const char *from = real ? real : debug_path;
    return try_path(query, "%.*s%s", directory_length(from), from, name);
}

/* Which shared file is meant. That file's own .debug_sup has the same ID, and no name. */
struct shared_link {
    const char *name;
    char id[BUILD_ID_TEXT_SIZE];
    bool is_build_id;
};

static struct shared_link read_shared_link(const struct elf_file *file)
{
    const Elf64_Shdr *gnu = elf_file_section(file, ".gnu_debugaltlink");
    struct reader bytes = elf_file_contents(file, gnu ? gnu : elf_file_section(file, ".debug_sup"));
    if (!gnu)
        reader_take(&bytes, 3); /* the version, and a flag */
    struct shared_link link = {reader_string(&bytes), .is_build_id = gnu != NULL};
    build_id_format(link.id, gnu ? bytes : reader_take(&bytes, reader_uleb128(&bytes)));
    return link;
}

static bool has_shared_id(const struct elf_file *candidate, void *id)
{
    struct shared_link its = read_shared_link(candidate);
    return *its.id && strcmp(its.id, id) == 0;
}

bool debug_search_shared(const struct debug_search *search, const struct elf_file *debug_file,
                         struct elf_file *found)
{
    struct shared_link link = read_shared_link(debug_file);
    const char *name = link.name;
    if (!*name)
        return false;
    struct file_query query = {.search = search, .found = found, .build_id = link.id};
    if (!link.is_build_id)
        query.check = (struct debug_check){has_shared_id, link.id};
    return conclude(
        &query, try_build_id(&query) || try_shared_name(&query, name, debug_file->path) ||
                    try_every_file(&query, name) || (link.is_build_id && try_debuginfod(&query)) ||
                    refuse(&query, NOTE_DEBUG_INFO_MISSING, name,
                           "it was not found, so inlined calls may lack names"));
}

bool debug_search_package(const struct debug_search *search, struct debug_check check)
{
    if (!search->image->path)
        return false;
    struct elf_file found = {0};
    struct file_query query = {.search = search, .found = &found, .build_id = "", .check = check};
    AUTO_FREE char *beside = alloc_format("%s.dwp", search->image->path);
    return conclude(&query, try_path(&query, "%s", beside) || try_directories(&query, beside) ||
                                try_directories(&query, basename(beside)) ||
                                try_every_file(&query, beside));
}

bool debug_search_split(const struct debug_search *search, const char *compilation_directory,
                        const char *name, struct debug_check check)
{
    struct elf_file found = {0};
    struct file_query query = {.search = search, .found = &found, .check = check};
    AUTO_FREE char *as_built = *name == '/' || !compilation_directory
                                   ? alloc_string(name)
                                   : alloc_format("%s/%s", compilation_directory, name);
    const char *image = search->image->path ? search->image->path : "";
    int length = directory_length(image);
    return conclude(&query,
                    (*as_built == '/' && try_path(&query, "%s", as_built)) ||
                        try_path(&query, "%.*s%s", length, image, name) ||
                        try_path(&query, "%.*s%s", length, image, basename(name)) ||
                        try_directories(&query, name) || try_directories(&query, basename(name)) ||
                        refuse(&query, NOTE_DEBUG_INFO_MISSING, as_built,
                               "it was not found, so a line may be that of an inlined call"));
}
