#include "backtracer/target/jit/perf_map.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "backtracer/target/procfs.h"

enum {
    STATUS_MAX = 1 << 20,
    LINE_REST_MAX = 1 << 20,
    FIELDS_TO_START_TIME = 20, /* after the name, in /proc/PID/stat */
    CLOCK_SLACK_SECONDS = 2,
};

static bool is_own_user(struct target *target, uid_t user)
{
    AUTO_CLOSE int fd = procfs_open(target, "status");
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return !target->is_foreign && user == geteuid();
    /* That holds across user namespaces, but root owns the files of an undumpable process. */
    if (status.st_uid)
        return user == status.st_uid;
    AUTO_BUFFER struct buffer text = {0};
    buffer_read(&text, fd, STATUS_MAX);
    const char *field = strstr(buffer_text(&text), "\nUid:\t");
    const char *effective = field ? strchr(field + strlen("\nUid:\t"), '\t') : NULL;
    return effective && user == strtoul(effective, NULL, 10);
}

/* A map outlives its process, and in a container the next one has the same PID. */
static bool is_older_than_process(struct target *target, time_t modified)
{
    char name[32];
    snprintf(name, sizeof name, "../%d/stat", target->pid);
    AUTO_BUFFER struct buffer text = {0};
    procfs_read(target, name, &text, STATUS_MAX);
    const char *field = strrchr(buffer_text(&text), ')');
    for (int i = 0; field && i < FIELDS_TO_START_TIME; i++)
        field = strchr(field + 1, ' ');
    struct timespec uptime;
    if (!field || clock_gettime(CLOCK_BOOTTIME, &uptime) != 0)
        return false;
    time_t age = uptime.tv_sec - (time_t)(strtoull(field, NULL, 10) / (size_t)sysconf(_SC_CLK_TCK));
    return modified < time(NULL) - age - CLOCK_SLACK_SECONDS;
}

FILE *perf_map_open(struct target *target)
{
    pid_t inner_pid = procfs_status(target).inner_pid;
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", inner_pid ? inner_pid : target->pid);
    /* It is looked at before it is opened: it may be a link, a FIFO or a device. */
    AUTO_CLOSE int directory = target->ops->open(target, "/tmp");
    struct stat seen, opened;
    if (directory < 0 || fstatat(directory, strrchr(path, '/') + 1, &seen, AT_SYMLINK_NOFOLLOW) ||
        !S_ISREG(seen.st_mode) || !is_own_user(target, seen.st_uid) ||
        is_older_than_process(target, seen.st_mtime))
        return NULL;
    AUTO_CLOSE int fd = target->ops->open(target, path);
    if (fd < 0 || fstat(fd, &opened) != 0 || opened.st_dev != seen.st_dev ||
        opened.st_ino != seen.st_ino)
        return NULL;
    FILE *map = fdopen(fd, "r");
    if (map)
        take_fd(&fd);
    return map;
}

static bool finish_line(FILE *map)
{
    int byte = 0;
    for (size_t i = 0; i < LINE_REST_MAX && byte != '\n' && byte != EOF; i++)
        byte = getc(map);
    return byte == '\n';
}

bool perf_map_next(FILE *map, struct perf_map_entry *entry)
{
    if (!fgets(entry->line, sizeof entry->line, map))
        return false;
    size_t length = strcspn(entry->line, "\n");
    bool is_whole = entry->line[length] || (length == sizeof entry->line - 1 && finish_line(map));
    entry->line[length] = '\0';

    char *size, *name;
    entry->code.address = strtoull(entry->line, &size, 16);
    entry->code.size = strtoull(size, &name, 16);
    entry->name = name + strspn(name, " ");
    if (!is_whole || *size != ' ' || *name != ' ' || !*entry->name)
        entry->code.size = 0;
    return true;
}
