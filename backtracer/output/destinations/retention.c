#include "backtracer/output/destinations/retention.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <regex.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

#include "backtracer/base/alloc.h"
#include "backtracer/output/destinations/format.h"

/* See create_in_directory() in the hook. */
#define NAME_STEM "^inquest-[0-9]{8}T[0-9]{6}\\.[0-9]{3}Z-[0-9]+(-[0-9]+)?"

static int newest_first(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*b)->d_name, (*a)->d_name);
}

int retention_prune(int directory, int written, enum option_format format, size_t keep)
{
    struct stat own;
    if (fstat(written, &own) != 0 || !S_ISREG(own.st_mode))
        return 0;
    regex_t shape;
    AUTO_FREE char *pattern = alloc_format("%s\\.%s$", NAME_STEM, formats[format].extension);
    if (regcomp(&shape, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        return ENOMEM;

    AUTO_FREE struct dirent **entries = NULL;
    int count = scandirat(directory, ".", &entries, NULL, newest_first);
    int error = count < 0 ? errno : 0;
    size_t seen = 0;
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];
        struct stat status;
        bool is_report = regexec(&shape, entry->d_name, 0, NULL, 0) == 0 &&
                         fstatat(directory, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                         S_ISREG(status.st_mode) && status.st_uid == own.st_uid;
        if (is_report && ++seen > keep && status.st_ino != own.st_ino &&
            unlinkat(directory, entry->d_name, 0) != 0 && errno != ENOENT)
            error = errno;
    }
    regfree(&shape);
    return error;
}
