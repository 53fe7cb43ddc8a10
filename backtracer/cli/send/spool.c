#include "backtracer/cli/send/spool.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <zlib.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/deadline.h"

enum {
    FRESH_SECONDS = 2,
    TRIES_IN_A_ROW = 2
};

void spool_deinit(struct spool *spool)
{
    for (size_t i = 0; i < spool->count; i++) {
        free(spool->files[i].path);
        free(spool->files[i].ids);
    }
    free(spool->files);
}

/* Text reports and cores may lie beside them. */
static int is_json(const struct dirent *entry)
{
    return fnmatch("*.json", entry->d_name, FNM_PERIOD) == 0 ||
           fnmatch("*.jsonl", entry->d_name, FNM_PERIOD) == 0;
}

static int is_text_report(const struct dirent *entry)
{
    return fnmatch("inquest-*.txt", entry->d_name, 0) == 0;
}

bool spool_has_text_reports(const char *directory)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(directory, &entries, is_text_report, NULL);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    return count > 0;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct spool_file *)a)->path, ((const struct spool_file *)b)->path);
}

/* A report's name starts with its time. */
static int by_turn(const void *a, const void *b)
{
    const struct spool_file *first = a, *second = b;
    int order = COMPARE(first->failures / TRIES_IN_A_ROW, second->failures / TRIES_IN_A_ROW);
    return order ? order : by_path(a, b);
}

static bool is_unchanged(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

/* Takes over what `old`, which is sorted by path, knows of the file. */
static bool recall(struct spool *old, struct spool_file *file)
{
    struct spool_file *known =
        old->count ? bsearch(file, old->files, old->count, sizeof *file, by_path) : NULL;
    if (!known || !is_unchanged(&known->status, &file->status))
        return false;
    char *path = file->path;
    *file = *known;
    file->path = path;
    known->ids = NULL;
    return true;
}

int spool_refresh(struct spool *spool, const char *directory)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(directory, &entries, is_json, NULL);
    if (count < 0)
        return errno;
    CLEANUP(spool_deinit) struct spool old = *spool;
    if (old.count)
        qsort(old.files, old.count, sizeof *old.files, by_path);
    spool->files = alloc_zeroed((size_t)count + 1, sizeof *spool->files);
    spool->count = 0;
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];
        struct spool_file file = {.path = alloc_format("%s/%s", directory, entry->d_name)};
        /* One that is there but cannot be examined still counts, and so keeps its marks. */
        if (lstat(file.path, &file.status) == 0 ? !S_ISREG(file.status.st_mode) : errno == ENOENT) {
            free(file.path);
            continue;
        }
        spool->has_changed |= !recall(&old, &file);
        spool->files[spool->count++] = file;
    }
    spool->has_changed |= spool->count != old.count;
    qsort(spool->files, spool->count, sizeof *spool->files, by_turn);
    return 0;
}

void spool_file_add_id(struct spool_file *file, const struct report_identity *id)
{
    file->ids = alloc_grow(file->ids, &file->id_capacity, file->id_count + 1, sizeof *id);
    file->ids[file->id_count++] = *id;
}

struct report_identity spool_file_identity(const struct spool_file *file)
{
    const char *name = strrchr(file->path, '/');
    struct report_identity id;
    snprintf(id.text, sizeof id.text, "%08" PRIx32 "%08" PRIx32 "%016" PRIx64,
             (uint32_t)crc32_z(0, (const Bytef *)name, strlen(name)),
             (uint32_t)file->status.st_size,
             (uint64_t)file->status.st_mtim.tv_sec * NS_PER_SECOND +
                 (uint64_t)file->status.st_mtim.tv_nsec);
    return id;
}

bool spool_file_is_fresh(const struct spool_file *file)
{
    time_t now = time(NULL), changed = file->status.st_mtim.tv_sec;
    return changed >= now - FRESH_SECONDS && changed <= now + FRESH_SECONDS;
}

/* A change of mode or owner would have moved one of the two times. */
bool spool_file_was_never_ours(const struct spool_file *file)
{
    const struct stat *status = &file->status;
    return status->st_nlink && status->st_ctim.tv_sec == status->st_mtim.tv_sec &&
           status->st_ctim.tv_nsec == status->st_mtim.tv_nsec && access(file->path, R_OK) != 0 &&
           errno == EACCES;
}
