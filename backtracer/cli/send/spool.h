/*
 * The files of reports in a directory, and which reports each held when it was last read. A file is
 * read again only once it has changed, or to send from it. A zeroed spool is empty and ready.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "backtracer/report/identity/identity.h"

struct spool_file {
    char *path;
    struct stat status;
    bool is_read; /* as it is now, to its end */
    bool is_unreadable, is_gone;
    struct report_identity *ids;
    size_t id_count, id_capacity;
    unsigned failures; /* in sending from it */
};

struct spool {
    struct spool_file *files;
    size_t count;
    bool has_changed; /* since the caller cleared this */
};

void spool_deinit(struct spool *spool);

/*
 * Lists the directory again, in the order to send in: oldest first, but with files that keep
 * failing after the rest, which they must not hold up. Returns 0 or an errno.
 */
int spool_refresh(struct spool *spool, const char *directory);

bool spool_has_text_reports(const char *directory);

void spool_file_add_id(struct spool_file *file, const struct report_identity *id);

/* Stands for whatever in the file is damaged, until the file changes. */
struct report_identity spool_file_identity(const struct spool_file *file);

/* Whether it changed so lately that its writer may not be done. */
bool spool_file_is_fresh(const struct spool_file *file);

/* Whether we have been denied it ever since it was written, as with another user's report. */
bool spool_file_was_never_ours(const struct spool_file *file);
