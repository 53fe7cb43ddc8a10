#include "backtracer/target/activity/descriptors.h"

#include <bsd/string.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "backtracer/target/open_files.h"
#include "backtracer/target/proc/own_filter.h"
#include "backtracer/target/procfs.h"

enum {
    NAME_SIZE = 64,
    INFO_MAX = 1 << 20,
    /* Major numbers of devices: lines and consoles, /dev/tty and /dev/ptmx, pseudo-terminals. */
    MAJOR_TTY = 4,
    MAJOR_TTY_AUXILIARY = 5,
    MAJOR_PTS_FIRST = 136,
    MAJOR_PTS_LAST = 143,
};

/* We may be under the program's seccomp filter, and the rest of a report needs neither call. */
static void try_calls(struct descriptors *descriptors)
{
    if (descriptors->has_tried_calls)
        return;
    descriptors->has_tried_calls = true;
    descriptors->may_ask_type = own_filter_spares((struct trial_call)TRIAL_CALL(statx, -1));
    descriptors->may_ask_protocol = own_filter_spares((struct trial_call)TRIAL_CALL(getxattr, 0));
}

static const char *link_of(const struct task_files *files, int32_t tid, int32_t fd,
                           char name[NAME_SIZE])
{
    snprintf(name, NAME_SIZE, "%d/fd/%d", task_files_id(files, tid), fd);
    return name;
}

bool descriptors_status(struct descriptors *descriptors, int32_t tid, int32_t fd,
                        struct statx *status)
{
    char name[NAME_SIZE];
    try_calls(descriptors);
    /* libc would fall back to fstatat(), which asks the file system. */
    return descriptors->may_ask_type &&
           syscall(SYS_statx, descriptors->files->directory,
                   link_of(descriptors->files, tid, fd, name), AT_STATX_DONT_SYNC,
                   STATX_TYPE | STATX_INO | STATX_SIZE, status) == 0;
}

const char *descriptors_read_info(const struct task_files *files, int32_t tid, int32_t fd,
                                  struct buffer *text)
{
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "../%d/fdinfo/%d", task_files_id(files, tid), fd);
    procfs_read(files->target, name, text, INFO_MAX);
    return buffer_text(text);
}

dev_t descriptors_device_of(struct descriptors *descriptors, uint64_t mount)
{
    if (mount != descriptors->last_mount) {
        descriptors->last_mount = mount;
        descriptors->last_device = 0;
        open_files_device_of_mount(descriptors->files->target, mount, &descriptors->last_device);
    }
    return descriptors->last_device;
}

static enum open_kind kind_at_path(struct descriptors *descriptors, int32_t tid, int32_t fd)
{
    struct statx status;
    if (!descriptors_status(descriptors, tid, fd, &status))
        return OPEN_FILE;
    if (S_ISFIFO(status.stx_mode))
        return OPEN_PIPE;
    if (!S_ISCHR(status.stx_mode))
        return S_ISBLK(status.stx_mode) ? OPEN_DEVICE : OPEN_FILE;
    uint32_t major = status.stx_rdev_major;
    bool is_terminal = major == MAJOR_TTY || major == MAJOR_TTY_AUXILIARY ||
                       (major >= MAJOR_PTS_FIRST && major <= MAJOR_PTS_LAST);
    return is_terminal ? OPEN_TERMINAL : OPEN_DEVICE;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static void read_protocol(struct descriptors *descriptors, const char *link, struct open_file *file)
{
    char path[2 * NAME_SIZE];
    snprintf(path, sizeof path, "/proc/self/fd/%d/%s", descriptors->files->directory, link);
    try_calls(descriptors);
    ssize_t size = descriptors->may_ask_protocol
                       ? getxattr(path, "system.sockprotoname", file->type, sizeof file->type - 1)
                       : 0;
    file->type[MAX(size, 0)] = '\0';
    /* Only some kernels tell a stream apart. */
    if (starts_with(file->type, "UNIX"))
        strlcpy(file->type, "UNIX", sizeof file->type);
}

/* Of the first of two descriptors of ours, which this closes. */
static uint64_t mount_of_pair(const int ends[2])
{
    char path[NAME_SIZE];
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", ends[0]);
    AUTO_CLOSE int info = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER struct buffer text = {0};
    buffer_read(&text, info, INFO_MAX);
    close(ends[0]);
    close(ends[1]);
    return procfs_field(buffer_text(&text), "\nmnt_id:");
}

/* All pipes are on one mount of the kernel's, and all sockets on another. */
static enum open_kind kind_on_mount(struct descriptors *descriptors, uint64_t mount)
{
    int ends[2];
    if (!descriptors->socket_mount &&
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0)
        descriptors->socket_mount = mount_of_pair(ends);
    if (mount == descriptors->socket_mount)
        return OPEN_SOCKET;
    if (!descriptors->pipe_mount && own_filter_spares((struct trial_call)TRIAL_CALL(pipe2, 0)) &&
        pipe2(ends, O_CLOEXEC) == 0)
        descriptors->pipe_mount = mount_of_pair(ends);
    return mount == descriptors->pipe_mount ? OPEN_PIPE : OPEN_UNKNOWN;
}

/* Only one who could trace the process may read its links. Its hook can still open this for us. */
static void describe_from_info(struct descriptors *descriptors, int32_t tid, int32_t fd,
                               struct open_file *file)
{
    static const struct {
        const char *label;
        enum open_kind kind;
        const char *type;
    } signs[] = {
        {"\neventfd-count:", OPEN_EVENT, "eventfd"}, {"\nsigmask:", OPEN_EVENT, "signalfd"},
        {"\nclockid:", OPEN_EVENT, "timerfd"},       {"\ninotify ", OPEN_EVENT, "inotify"},
        {"\nscm_fds:", OPEN_SOCKET, "UNIX"},
    };
    AUTO_BUFFER struct buffer text = {0};
    const char *info = descriptors_read_info(descriptors->files, tid, fd, &text);
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (strstr(info, signs[i].label)) {
            file->kind = signs[i].kind;
            strlcpy(file->type, signs[i].type, sizeof file->type);
            return;
        }
    }
    uint64_t mount = procfs_field(info, "\nmnt_id:");
    if (mount)
        file->kind = kind_on_mount(descriptors, mount);
}

void descriptors_describe(struct descriptors *descriptors, int32_t tid, int32_t fd,
                          struct open_file *file)
{
    char name[NAME_SIZE];
    char *link = file->path;
    file->kind = OPEN_UNKNOWN;
    *file->type = '\0';
    ssize_t length = readlinkat(descriptors->files->directory,
                                link_of(descriptors->files, tid, fd, name), link, PATH_MAX - 1);
    link[MAX(length, 0)] = '\0';
    if (*link == '/') {
        file->kind = kind_at_path(descriptors, tid, fd);
        return;
    }
    if (length < 0 && (errno == EACCES || errno == EPERM)) {
        describe_from_info(descriptors, tid, fd, file);
    } else if (starts_with(link, "pipe:")) {
        file->kind = OPEN_PIPE;
    } else if (starts_with(link, "socket:")) {
        file->kind = OPEN_SOCKET;
        read_protocol(descriptors, name, file);
    } else if (starts_with(link, "anon_inode:")) {
        const char *type = strchr(link, ':') + 1;
        type += *type == '[';
        file->kind = OPEN_EVENT;
        strlcpy(file->type, type, MIN(strcspn(type, "]") + 1, sizeof file->type));
    }
    *link = '\0';
}
