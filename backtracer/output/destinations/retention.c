#include "backtracer/output/destinations/retention.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <regex.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/deadline.h"

/* See create_in_directory() in the hook. */
#define NAME_STEM "^inquest-[0-9]{8}T[0-9]{6}\\.[0-9]{3}Z-[0-9]+(-[0-9]+)?"

char *retention_name(const struct target *target, int attempt, const char *extension)
{
    char moment[32];
    int64_t ns = MAX(target->event.realtime_ns, 0);
    time_t seconds = ns / NS_PER_SECOND;
    strftime(moment, sizeof moment, "%Y%m%dT%H%M%S", gmtime_r(&seconds, &(struct tm){0}));
    return alloc_format("inquest-%s.%03dZ-%u%.0d.%s", moment, (int)(ns % NS_PER_SECOND / NS_PER_MS),
                        (unsigned)target->pid, -attempt, extension);
}

static int newest_first(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*b)->d_name, (*a)->d_name);
}

int retention_prune(int directory, int written, const char *extension, size_t keep)
{
    struct stat own;
    if (fstat(written, &own) != 0 || !S_ISREG(own.st_mode))
        return 0;
    regex_t shape;
    AUTO_FREE char *pattern = alloc_format("%s\\.%s$", NAME_STEM, extension);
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
