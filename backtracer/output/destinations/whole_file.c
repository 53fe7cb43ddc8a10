#include "backtracer/output/destinations/whole_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>

#include "backtracer/base/alloc.h"
#include "backtracer/output/destinations/retention.h"

enum {
    WRITE_MAX = 1 << 20,
    ABANDONED_SECONDS = 600,
};

static int is_hidden_file(const struct dirent *entry)
{
    return fnmatch(".inquest-*.part", entry->d_name, 0) == 0;
}

static void remove_abandoned(int directory)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandirat(directory, ".", &entries, is_hidden_file, NULL);
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];
        struct stat status;
        if (fstatat(directory, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            status.st_uid == geteuid() && status.st_mtime < time(NULL) - ABANDONED_SECONDS)
            unlinkat(directory, entry->d_name, 0);
    }
}

int whole_file_begin(struct whole_file *file, uint64_t size)
{
    /* To find the limit by passing it would raise SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
        return EFBIG;
    if (file->fd >= 0)
        return 0;
    remove_abandoned(file->directory);
    snprintf(file->hidden_name, sizeof file->hidden_name, ".inquest-%d-%" PRId64 ".part", getpid(),
             monotonic_ns());
    file->fd =
        openat(file->directory, file->hidden_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file->fd < 0 ? errno : 0;
}

int whole_file_write(struct whole_file *file, const void *bytes, size_t size, uint64_t offset,
                     struct deadline deadline)
{
    for (size_t done = 0; done < size;) {
        if (deadline_passed(deadline))
            return ETIMEDOUT;
        ssize_t written = pwrite(file->fd, (const char *)bytes + done, MIN(size - done, WRITE_MAX),
                                 (off_t)(offset + done));
        if (written < 0 && errno != EINTR)
            return errno;
        done += (size_t)MAX(written, 0);
    }
    return 0;
}

static int give_name(struct whole_file *file, const char *name)
{
    if (!*file->hidden_name) {
        AUTO_FREE char *path = alloc_format("/proc/self/fd/%d", file->fd);
        return linkat(AT_FDCWD, path, file->directory, name, AT_SYMLINK_FOLLOW) ? errno : 0;
    }
    if (faccessat(file->directory, name, F_OK, 0) == 0)
        return EEXIST;
    return renameat(file->directory, file->hidden_name, file->directory, name) ? errno : 0;
}

int whole_file_commit(struct whole_file *file, const struct target *target, const char *extension)
{
    /* A network file system tells of a full disk only when a descriptor is closed. */
    int error = close(dup(file->fd)) == 0 ? EEXIST : errno;
    for (int attempt = 0; error == EEXIST && attempt < RETENTION_NAME_ATTEMPTS; attempt++) {
        AUTO_FREE char *name = retention_name(target, attempt, extension);
        error = give_name(file, name);
    }
    return error;
}

void whole_file_close(struct whole_file *file)
{
    if (*file->hidden_name && file->fd >= 0)
        unlinkat(file->directory, file->hidden_name, 0);
    close_fd_at(&file->fd);
    close_fd_at(&file->directory);
    *file = (struct whole_file){-1, -1};
}
