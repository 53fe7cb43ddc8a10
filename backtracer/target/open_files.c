#include "backtracer/target/open_files.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "backtracer/base/alloc.h"
#include "backtracer/target/procfs.h"

enum {
    LINKS_READ_MAX = 1 << 16,
    DESCRIPTIONS_READ_MAX = 4096, /* each may take a round trip to the hook */
    DESCRIPTION_MAX = 4096,
    MOUNTS_MAX = 16 << 20,
};

int open_files_device_of_mount(struct target *target, uint64_t mount, dev_t *device)
{
    AUTO_BUFFER struct buffer mounts = {0};
    buffer_add(&mounts, "\n");
    if (procfs_read(target, "mountinfo", &mounts, MOUNTS_MAX) != 0)
        return EIO;
    AUTO_FREE char *start = alloc_format("\n%llu ", (unsigned long long)mount);
    const char *line = strstr(mounts.bytes, start);
    if (!line)
        return ENOENT;
    char *at;
    strtoul(line + strlen(start), &at, 10); /* its parent */
    unsigned long major = strtoul(at, &at, 10);
    if (*at != ':')
        return EIO;
    *device = makedev(major, strtoul(at + 1, NULL, 10));
    return 0;
}

/* The kernel's own mounts are not listed. That of memfds is one, and no device is on any. */
static bool may_be_mount_of(struct target *target, uint64_t mount, dev_t device)
{
    dev_t listed;
    int error = open_files_device_of_mount(target, mount, &listed);
    return error ? error == ENOENT : listed == device;
}

/* From Linux 5.14, this gives the inode. */
static bool is_described_as(struct target *target, const char *number, const struct mapping *file)
{
    AUTO_FREE char *name = alloc_format("fdinfo/%s", number);
    AUTO_BUFFER struct buffer text = {0};
    procfs_read(target, name, &text, DESCRIPTION_MAX);
    return procfs_field(buffer_text(&text), "\nino:") == file->inode &&
           may_be_mount_of(target, procfs_field(buffer_text(&text), "\nmnt_id:"), file->device);
}

void open_files_offer(struct target *target, const struct mapping *mapping, open_file_taker *take,
                      void *argument)
{
    AUTO_CLOSE int fd = procfs_open(target, "fd");
    CLEANUP(procfs_end_listing) DIR *directory = fd >= 0 ? fdopendir(fd) : NULL;
    if (!directory)
        return;
    int links = take_fd(&fd);
    AUTO_FREE char *wanted = alloc_format("%s" DELETED_SUFFIX, mapping->path);
    const struct dirent *entry;
    for (size_t i = 0; i < LINKS_READ_MAX && (entry = readdir(directory)); i++) {
        char link[PATH_MAX + sizeof DELETED_SUFFIX] = "";
        struct stat status;
        bool is_likely;
        if (readlinkat(links, entry->d_name, link, sizeof link - 1) >= 0)
            is_likely = strcmp(link, wanted) == 0 &&
                        fstatat(links, entry->d_name, &status, 0) == 0 && S_ISREG(status.st_mode);
        else /* Only one who could trace the process may read its links. */
            is_likely = (errno == EACCES || errno == EPERM) && i < DESCRIPTIONS_READ_MAX &&
                        is_described_as(target, entry->d_name, mapping);
        if (!is_likely)
            continue;
        AUTO_FREE char *name = alloc_format("fd/%s", entry->d_name);
        if (take(argument, procfs_open(target, name)))
            return;
    }
}
