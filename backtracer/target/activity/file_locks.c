#include "backtracer/target/activity/file_locks.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "backtracer/target/procfs.h"

enum {
    LINE_SIZE = 160
};

/* From "1: POSIX  ADVISORY  WRITE 812 fe:01:3917 0 EOF". False for a waiter's line, or a lease. */
static bool parse_line(const char *text, struct file_lock *lock)
{
    static const char *const families[] = {"FLOCK", "POSIX", "OFDLCK"};
    char line[LINE_SIZE], family[8], mode[8], last[24];
    snprintf(line, sizeof line, "%.*s", (int)strcspn(text, "\n"), text);
    unsigned major, minor;
    if (sscanf(line, "%*s %7s %*s %7s %" SCNd32 " %x:%x:%" SCNu64 " %" SCNu64 " %23s", family, mode,
               &lock->pid, &major, &minor, &lock->inode, &lock->first, last) != 8)
        return false;
    lock->device = makedev(major, minor);
    lock->is_exclusive = strcmp(mode, "WRITE") == 0;
    lock->last = strcmp(last, "EOF") == 0 ? UINT64_MAX : strtoull(last, NULL, 10);
    for (lock->family = 0; lock->family < COUNT_OF(families); lock->family++) {
        if (strcmp(family, families[lock->family]) == 0)
            return true;
    }
    return false;
}

static bool overlap(const struct file_lock *one, const struct file_lock *other)
{
    return one->device == other->device && one->inode == other->inode &&
           (one->family == LOCK_FAMILY_FLOCK) == (other->family == LOCK_FAMILY_FLOCK) &&
           one->first <= other->last && other->first <= one->last;
}

static bool looks_like_own(const struct lock_request *request, const struct file_lock *held)
{
    const struct file_lock *own = &request->own;
    return own->inode && held->family == own->family && held->first == own->first &&
           held->last == own->last && held->is_exclusive == own->is_exclusive;
}

static bool is_in_the_way(const struct lock_request *request, const struct file_lock *held)
{
    const struct file_lock *wanted = &request->lock;
    bool may_be_own = held->family == LOCK_FAMILY_POSIX
                          ? wanted->family == LOCK_FAMILY_POSIX && held->pid == wanted->pid
                          : looks_like_own(request, held);
    return overlap(wanted, held) && (wanted->is_exclusive || held->is_exclusive) && !may_be_own;
}

/* Steps through the locks that an `fdinfo` lists. */
static bool next_listed(const char **info, struct file_lock *lock)
{
    static const char label[] = "\nlock:";
    while ((*info = strstr(*info, label))) {
        *info += strlen(label);
        if (parse_line(*info, lock))
            return true;
    }
    return false;
}

bool lock_request_init(struct lock_request *request, struct descriptors *descriptors, int32_t tid,
                       int32_t fd, enum lock_family family, const struct flock *range)
{
    const struct task_files *files = descriptors->files;
    AUTO_BUFFER struct buffer text = {0};
    const char *info = descriptors_read_info(files, tid, fd, &text);
    struct statx status = {0};
    /* Locks are listed by the numbers in `fdinfo`, which on btrfs or overlayfs are not stat()'s. */
    uint64_t inode = procfs_field(info, "\nino:");
    dev_t device = descriptors_device_of(descriptors, procfs_field(info, "\nmnt_id:"));
    if ((!inode || !device || range->l_whence == SEEK_END) &&
        !descriptors_status(descriptors, tid, fd, &status))
        return false;
    if (!device)
        device = makedev(status.stx_dev_major, status.stx_dev_minor);
    uint64_t start = (uint64_t)range->l_start;
    if (range->l_whence != SEEK_SET)
        start += range->l_whence == SEEK_END ? status.stx_size : procfs_field(info, "pos:");
    uint64_t end = start + (uint64_t)range->l_len;
    *request = (struct lock_request){
        {family, range->l_type == F_WRLCK, device, inode ? inode : status.stx_ino, MIN(start, end),
         range->l_len ? MAX(start, end) - 1 : UINT64_MAX, files->pid},
        fd,
    };
    for (struct file_lock own; next_listed(&info, &own);) {
        if (own.family == family && overlap(&own, &request->lock))
            request->own = own;
    }
    return request->lock.inode;
}

enum holding {
    HOLDS_NOT,
    HOLDS,
    HOLDING_HIDDEN
};

static enum holding holding_of(const struct lock_request *request, const struct task_files *files,
                               int32_t pid, struct deadline deadline)
{
    CLEANUP(procfs_end_listing)
    DIR *listing = task_files_list(files, TASK_FILES_PROC "/%d/fdinfo", pid);
    if (!listing)
        return HOLDING_HIDDEN;
    AUTO_BUFFER struct buffer text = {0};
    for (int32_t fd; !deadline_passed(deadline) && (fd = task_files_next(listing)) >= 0;) {
        if (pid == files->pid && fd == request->fd)
            continue;
        const char *info = task_files_read(files, &text, TASK_FILES_PROC "/%d/fdinfo/%d", pid, fd);
        /* A copy of the waiter's descriptor lists all of the waiter's own locks. */
        bool blocks = false, may_be_copy = false;
        for (struct file_lock held; next_listed(&info, &held);) {
            blocks |= is_in_the_way(request, &held);
            may_be_copy |= looks_like_own(request, &held);
        }
        if (blocks && !may_be_copy)
            return HOLDS;
    }
    return HOLDS_NOT;
}

bool lock_request_find_holder(const struct lock_request *request, const struct task_files *files,
                              struct deadline deadline, struct other_process *holder)
{
    AUTO_BUFFER struct buffer text = {0};
    const char *line = task_files_read(files, &text, TASK_FILES_PROC "/locks");
    for (; *line; line += strcspn(line, "\n"), line += !!*line) {
        struct file_lock held;
        if (parse_line(line, &held) && is_in_the_way(request, &held) && held.pid > 0 &&
            (held.family == LOCK_FAMILY_POSIX ||
             holding_of(request, files, held.pid, deadline) != HOLDS_NOT) &&
            task_files_describe(files, held.pid, holder))
            return true;
    }
    /* The other two go with an open file, which may have outlived the process that locked it. */
    CLEANUP(procfs_end_listing) DIR *processes = task_files_list(files, TASK_FILES_PROC);
    for (int32_t pid; !deadline_passed(deadline) && (pid = task_files_next(processes)) >= 0;) {
        if (holding_of(request, files, pid, deadline) == HOLDS)
            return task_files_describe(files, pid, holder);
    }
    return false;
}

bool lock_requests_are_alike(const struct lock_request *one, const struct lock_request *other)
{
    const struct file_lock *a = &one->lock, *b = &other->lock;
    return overlap(a, b) && a->family == b->family && a->is_exclusive == b->is_exclusive &&
           a->first == b->first && a->last == b->last && !one->own.inode && !other->own.inode;
}
