/* What a system call's arguments say that it is on. Of the program's data, only a path is read. */
#include "backtracer/inspect/waits/waits.h"

#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    NUMBER_EPOLL_PWAIT2 = 441,
    CHILDREN_SOUGHT_MAX = 64, /* while the process is held */
};

struct subject {
    struct waits *waits;
    struct page_cache *memory;
    struct arena *arena;
    int32_t tid;
    const uint64_t *arguments;
    struct report_wait *wait;
    struct unfinished_wait *unfinished;
};

static void describe_descriptor(const struct subject *subject, int32_t fd)
{
    static const enum wait_kind kinds[] = {
        [OPEN_FILE] = WAIT_FILE,     [OPEN_PIPE] = WAIT_PIPE,     [OPEN_TERMINAL] = WAIT_TERMINAL,
        [OPEN_DEVICE] = WAIT_DEVICE, [OPEN_SOCKET] = WAIT_SOCKET, [OPEN_EVENT] = WAIT_EVENT,
    };
    struct report_wait *wait = subject->wait;
    struct open_file file;
    if (fd < 0)
        return;
    descriptors_describe(&subject->waits->descriptors, subject->tid, fd, &file);
    wait->has_descriptor = true;
    wait->descriptor = fd;
    /* Another thread may have closed it, and its number may be another file's by now. */
    if (!file.kind || (wait->kind == WAIT_SOCKET && file.kind != OPEN_SOCKET))
        return;
    wait->type = *file.type ? arena_string(subject->arena, file.type) : NULL;
    wait->path = *file.path ? arena_string(subject->arena, file.path) : NULL;
    wait->kind = kinds[file.kind];
}

static void on_descriptor(const struct subject *subject)
{
    describe_descriptor(subject, (int32_t)subject->arguments[0]);
}

/* It may be waiting for its input instead, unless that is a file. */
static void on_sendfile(const struct subject *subject)
{
    struct statx input;
    if (descriptors_status(&subject->waits->descriptors, subject->tid,
                           (int32_t)subject->arguments[1], &input) &&
        S_ISREG(input.stx_mode))
        on_descriptor(subject);
}

static void on_epoll(const struct subject *subject)
{
    subject->wait->has_descriptor = true;
    subject->wait->descriptor = (int32_t)subject->arguments[0];
}

/* A read with a timeout is mostly a poll of one descriptor. */
static void on_poll(const struct subject *subject)
{
    struct pollfd only;
    uint32_t count = (uint32_t)subject->arguments[1];
    if (!count)
        subject->wait->kind = WAIT_SLEEP;
    else if (count == 1 &&
             page_cache_read(subject->memory, subject->arguments[0], &only, sizeof only))
        describe_descriptor(subject, only.fd);
}

static void on_select(const struct subject *subject)
{
    if (!(uint32_t)subject->arguments[0])
        subject->wait->kind = WAIT_SLEEP;
}

static void describe_path(const struct subject *subject, uint64_t address)
{
    char path[PATH_MAX] = "";
    page_cache_read_string(subject->memory, address, path, sizeof path);
    if (*path) {
        subject->wait->path = arena_string(subject->arena, path);
        subject->wait->kind = WAIT_FILE;
    }
}

static void on_path(const struct subject *subject)
{
    describe_path(subject, subject->arguments[0]);
}

static void on_path_at(const struct subject *subject)
{
    describe_path(subject, subject->arguments[1]);
    if (!subject->wait->kind) /* an empty path stands for the descriptor */
        on_descriptor(subject);
}

static void describe_lock(const struct subject *subject, enum lock_family family,
                          const struct flock *range)
{
    static const char *const families[] = {"flock", "POSIX", "OFD"};
    on_descriptor(subject);
    subject->wait->kind = WAIT_FILE_LOCK;
    subject->wait->type = families[family];
    struct lock_request *request = arena_alloc(subject->arena, sizeof *request);
    if (range && lock_request_init(request, &subject->waits->descriptors, subject->tid,
                                   subject->wait->descriptor, family, range))
        subject->unfinished->request = request;
}

static void on_flock(const struct subject *subject)
{
    describe_lock(subject, LOCK_FAMILY_FLOCK,
                  &(struct flock){.l_type = subject->arguments[1] & LOCK_EX ? F_WRLCK : F_RDLCK});
}

static void on_fcntl(const struct subject *subject)
{
    int command = (int)subject->arguments[1];
    struct flock range;
    if (command != F_SETLKW && command != F_OFD_SETLKW) {
        on_descriptor(subject);
        return;
    }
    bool is_read = page_cache_read(subject->memory, subject->arguments[2], &range, sizeof range);
    describe_lock(subject, command == F_SETLKW ? LOCK_FAMILY_POSIX : LOCK_FAMILY_OFD,
                  is_read ? &range : NULL);
}

/* 0 stands for any. */
static void describe_child(const struct subject *subject, int32_t pid)
{
    struct other_process child;
    subject->wait->pid = pid;
    if (subject->waits->children_sought++ < CHILDREN_SOUGHT_MAX &&
        task_files_find_child(&subject->waits->files, pid, &child)) {
        subject->wait->pid = child.pid;
        subject->wait->process_name = arena_string(subject->arena, child.name);
    }
}

static void on_wait4(const struct subject *subject)
{
    describe_child(subject, MAX((int32_t)subject->arguments[0], 0));
}

static void on_waitid(const struct subject *subject)
{
    bool is_by_pid = (int)subject->arguments[0] == P_PID;
    describe_child(subject, is_by_pid ? MAX((int32_t)subject->arguments[1], 0) : 0);
}

/* The number alone gives the kind, which the arguments may refine. */
static const struct {
    int number;
    enum wait_kind kind;
    void (*refine)(const struct subject *subject);
} calls[] = {
#ifdef SYS_pause
    {SYS_pause, WAIT_SIGNAL},
    {SYS_poll, WAIT_DESCRIPTORS, on_poll},
    {SYS_select, WAIT_DESCRIPTORS, on_select},
    {SYS_epoll_wait, WAIT_DESCRIPTORS, on_epoll},
    {SYS_open, .refine = on_path},
    {SYS_stat, .refine = on_path},
    {SYS_lstat, .refine = on_path},
    {SYS_access, .refine = on_path},
    {SYS_vfork, WAIT_CHILD},
#endif
    {SYS_ppoll, WAIT_DESCRIPTORS, on_poll},
    {SYS_pselect6, WAIT_DESCRIPTORS, on_select},
    {SYS_epoll_pwait, WAIT_DESCRIPTORS, on_epoll},
    {NUMBER_EPOLL_PWAIT2, WAIT_DESCRIPTORS, on_epoll},
    {SYS_nanosleep, WAIT_SLEEP},
    {SYS_clock_nanosleep, WAIT_SLEEP},
    {SYS_rt_sigsuspend, WAIT_SIGNAL},
    {SYS_rt_sigtimedwait, WAIT_SIGNAL},
    {SYS_semop, WAIT_SEMAPHORE},
    {SYS_semtimedop, WAIT_SEMAPHORE},
    {SYS_wait4, WAIT_CHILD, on_wait4},
    {SYS_waitid, WAIT_CHILD, on_waitid},
    {SYS_flock, .refine = on_flock},
    {SYS_fcntl, .refine = on_fcntl},
    {SYS_accept, WAIT_SOCKET, on_descriptor},
    {SYS_accept4, WAIT_SOCKET, on_descriptor},
    {SYS_connect, WAIT_SOCKET, on_descriptor},
    {SYS_recvfrom, WAIT_SOCKET, on_descriptor},
    {SYS_recvmsg, WAIT_SOCKET, on_descriptor},
    {SYS_recvmmsg, WAIT_SOCKET, on_descriptor},
    {SYS_sendto, WAIT_SOCKET, on_descriptor},
    {SYS_sendmsg, WAIT_SOCKET, on_descriptor},
    {SYS_sendmmsg, WAIT_SOCKET, on_descriptor},
    {SYS_read, .refine = on_descriptor},
    {SYS_readv, .refine = on_descriptor},
    {SYS_pread64, .refine = on_descriptor},
    {SYS_preadv, .refine = on_descriptor},
    {SYS_preadv2, .refine = on_descriptor},
    {SYS_write, .refine = on_descriptor},
    {SYS_writev, .refine = on_descriptor},
    {SYS_pwrite64, .refine = on_descriptor},
    {SYS_pwritev, .refine = on_descriptor},
    {SYS_pwritev2, .refine = on_descriptor},
    {SYS_sendfile, .refine = on_sendfile},
    {SYS_ioctl, .refine = on_descriptor},
    {SYS_fsync, .refine = on_descriptor},
    {SYS_fdatasync, .refine = on_descriptor},
    {SYS_fallocate, .refine = on_descriptor},
    {SYS_ftruncate, .refine = on_descriptor},
    {SYS_fstat, .refine = on_descriptor},
    {SYS_getdents64, .refine = on_descriptor},
    {NUMBER_IO_URING_ENTER, .refine = on_descriptor},
    {SYS_statfs, .refine = on_path},
    {SYS_openat, .refine = on_path_at},
    {SYS_newfstatat, .refine = on_path_at},
    {SYS_statx, .refine = on_path_at},
    {SYS_faccessat, .refine = on_path_at},
};

void calls_describe(struct inspection *inspection, size_t reported_index,
                    const struct interrupted_call *found)
{
    struct report_thread *thread = inspection->report->threads[reported_index];
    struct subject subject = {
        inspection->waits,
        inspection->process->memory,
        &inspection->report->arena,
        thread->tid,
        found->call.arguments,
        thread->blocked_on,
        &inspection->waits->unfinished[reported_index],
    };
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        if (calls[i].number != found->call.number)
            continue;
        subject.wait->kind = calls[i].kind;
        if (calls[i].refine && !found->lacks_first_argument)
            calls[i].refine(&subject);
    }
}
