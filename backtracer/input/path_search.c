#include "backtracer/input/path_search.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <search.h>
#include <string.h>
#include <sys/stat.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/arena.h"
#include "backtracer/input/log_search.h"
#include "backtracer/input/rotation.h"

struct file {
    const char *path;
    int error; /* from listing it */
    uint64_t size;
};

/* A path that was asked for, and the files that it stands for. */
struct target {
    const char *path;
    bool is_directory;
    struct file *files;
    size_t count, capacity;
};

struct search {
    const struct report_listener *listener;
    struct log_progress progress;
    struct log *log; /* that goes on in the next file, or NULL */
    bool has_pipe;
    struct arena arena;
};

struct identity {
    dev_t device;
    ino_t inode;
};

static bool is_stdin(const char *path)
{
    return strcmp(path, "-") == 0;
}

static const char *name_of(const char *path)
{
    return is_stdin(path) ? "standard input" : path;
}

static void add_file(struct search *search, struct target *target, struct file file)
{
    file.path = arena_string(&search->arena, file.path);
    target->files = alloc_grow(target->files, &target->capacity, target->count + 1, sizeof file);
    target->files[target->count++] = file;
    search->progress.total += file.size;
}

static int compare_names(const FTSENT **one, const FTSENT **other)
{
    return rotation_compare((*one)->fts_name, (*other)->fts_name);
}

static int compare_identities(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(struct identity));
}

static bool is_new(void **seen, const struct stat *status)
{
    struct identity *identity = alloc_zeroed(1, sizeof *identity);
    *identity = (struct identity){status->st_dev, status->st_ino};
    if (*(void **)alloc_check(tsearch(identity, seen, compare_identities)) == identity)
        return true;
    free(identity);
    return false;
}

/* Links are followed, since /var/log/containers holds nothing else, but to each place once. */
static void list_directory(struct search *search, struct target *target)
{
    char *roots[] = {arena_string(&search->arena, target->path), NULL};
    FTS *walk = alloc_check(fts_open(roots, FTS_LOGICAL | FTS_NOCHDIR, compare_names));
    void *seen = NULL;
    for (FTSENT *entry; (entry = fts_read(walk));) {
        int kind = entry->fts_info;
        if (kind == FTS_D && !is_new(&seen, entry->fts_statp))
            fts_set(walk, entry, FTS_SKIP);
        else if (kind == FTS_F && is_new(&seen, entry->fts_statp))
            add_file(search, target,
                     (struct file){entry->fts_path, .size = (uint64_t)entry->fts_statp->st_size});
        else if ((kind == FTS_DNR || kind == FTS_NS || kind == FTS_ERR) &&
                 entry->fts_errno != ELOOP)
            add_file(search, target, (struct file){entry->fts_path, entry->fts_errno});
    }
    tdestroy(seen, free);
    fts_close(walk);
}

static void list(struct search *search, struct target *target)
{
    struct stat status = {0};
    bool exists =
        (is_stdin(target->path) ? fstat(STDIN_FILENO, &status) : stat(target->path, &status)) == 0;
    target->is_directory = S_ISDIR(status.st_mode) && !is_stdin(target->path);
    if (target->is_directory) {
        list_directory(search, target);
        return;
    }
    search->has_pipe |= exists && !S_ISREG(status.st_mode);
    add_file(search, target, (struct file){target->path, .size = (uint64_t)status.st_size});
}

static void tell(const struct search *search, struct search_outcome outcome)
{
    if (search->listener->searched)
        search->listener->searched(search->listener->argument, &outcome);
}

/* One may lie beside the reports, and hold whatever report its process had read. */
static bool is_core_or_minidump(int fd)
{
    Elf64_Ehdr header;
    return pread(fd, &header, sizeof header, 0) == sizeof header &&
           (memcmp(header.e_ident, "MDMP\x93\xa7", strlen("MDMP") + 2) == 0 ||
            (memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_type == ET_CORE));
}

/* Returns a problem to be freed, or NULL. */
static char *search_file(struct search *search, const struct file *file, bool is_listed,
                         const char *next, struct log_search *sum)
{
    /* What was listed may have become a FIFO since. */
    int flags = O_RDONLY | O_CLOEXEC | O_NOCTTY | (is_listed ? O_NONBLOCK : 0);
    int fd = file->error ? -1 : is_stdin(file->path) ? dup(STDIN_FILENO) : open(file->path, flags);
    int error = file->error ? file->error : errno;
    const char *name = name_of(file->path);
    if (fd < 0)
        log_search_abandon(&search->log);
    if (fd < 0 && is_listed && error == ENOENT)
        return NULL; /* rotated or forwarded meanwhile */
    if (fd < 0)
        return alloc_format("cannot open %s: %s", name, strerror(error));
    if (is_core_or_minidump(fd)) {
        close(fd);
        log_search_abandon(&search->log);
        search->progress.done += file->size;
        if (!is_listed)
            sum->hint = "it is a core or a minidump; 'inquest core' reads a core";
        return NULL;
    }
    struct log_file opened = {fd, name, search->progress, rotation_follows(file->path, next)};
    struct log_search result = log_search(&search->log, opened, search->listener);
    close(fd);
    search->progress.done += result.size;
    sum->reports += result.reports;
    sum->hint = sum->hint ? sum->hint : result.hint;
    return result.problem;
}

/* `after` is the next path that was asked for, or empty. */
static void search_target(struct search *search, const struct target *target, const char *after)
{
    struct log_search sum = {0};
    AUTO_FREE char *problem = NULL;
    for (size_t i = 0; i < target->count; i++) {
        const char *next = i + 1 < target->count ? target->files[i + 1].path : after;
        problem = search_file(search, &target->files[i], target->is_directory, next, &sum);
        if (problem && target->is_directory) {
            tell(search, (struct search_outcome){target->files[i].path, 0, problem, true});
            free(problem);
            problem = NULL;
        }
    }
    bool is_unreadable = problem;
    if (!problem && !sum.reports)
        problem = alloc_format("no JSON report in %s: %s", name_of(target->path),
                               sum.hint ? sum.hint : "one starts with {\"inquest\":");
    tell(search,
         (struct search_outcome){name_of(target->path), sum.reports, problem, is_unreadable});
}

void path_search(char *const *paths, const struct report_listener *listener)
{
    struct search search = {listener};
    size_t count = 1;
    while (*paths && paths[count])
        count++;
    AUTO_FREE struct target *targets = alloc_zeroed(count, sizeof *targets);
    for (size_t i = 0; i < count; i++) {
        targets[i].path = *paths ? paths[i] : "-";
        list(&search, &targets[i]);
    }
    if (search.has_pipe)
        search.progress.total = 0;
    for (size_t i = 0; i < count; i++) {
        bool precedes_file = i + 1 < count && !targets[i + 1].is_directory;
        search_target(&search, &targets[i], precedes_file ? targets[i + 1].path : "");
        free(targets[i].files);
    }
    arena_deinit(&search.arena);
}
