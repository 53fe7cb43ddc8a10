#include "backtracer/cli/alarm/alarm.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "backtracer/base/units.h"
#include "backtracer/cli/alarm/watcher.h"

static bool sees_processes(void)
{
    struct process_tree tree = {.root = getpid()};
    process_tree_refresh(&tree);
    free(tree.known);
    return tree.count;
}

static void check_mark(const struct flags *flags, struct gauge *gauge)
{
    struct memory_use use = gauge->counts_processes ? (struct memory_use){0} : gauge_read(gauge);
    if (gauge->mark.share && !use.mark)
        flags_refuse(flags, "memory-alarm is a percentage, but %s; give a size, such as 2G",
                     gauge->group.level_count ? "this cgroup has no memory limit"
                                              : "no memory limit shows in /sys/fs/cgroup");
    if (gauge->counts_processes && !sees_processes())
        flags_refuse(flags, "memory-alarm has nothing to measure: the program has no cgroup to "
                            "itself, and /proc is missing or is that of another PID namespace");
    int64_t limit = memory_group_read_tightest(&gauge->group).limit;
    if (!gauge->mark.share && limit && gauge->mark.bytes >= limit)
        complain("warning: memory-alarm is not below the cgroup's limit of %s, so the OOM killer "
                 "will come first",
                 size_text((uint64_t)limit).text);
}

/* Its end is no signal, and only a wait for clones sees it. An exec would undo both. */
static pid_t fork_unseen(void)
{
    return (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
}

static bool adopts_orphans(void)
{
    int is_subreaper = 0;
    prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
    return is_subreaper || getpid() == 1;
}

/* Forks a process that is not our child. Returns as fork() does. */
static pid_t fork_orphan(void)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    AUTO_CLOSE int reader = ends[0];
    AUTO_CLOSE int writer = ends[1];
    pid_t middle = fork_unseen(), orphan = -EAGAIN;
    if (middle < 0)
        return -1;
    if (middle == 0) {
        if ((orphan = fork()) == 0)
            return 0;
        orphan = orphan < 0 ? -errno : orphan;
        _exit(write(writer, &orphan, sizeof orphan) < 0);
    }
    close_fd_at(&writer);
    (void)!read(reader, &orphan, sizeof orphan);
    waitpid(middle, NULL, __WCLONE);
    errno = orphan < 0 ? -orphan : 0;
    return MAX(orphan, -1);
}

void alarm_start(const struct flags *flags, struct alarm_outlet outlet)
{
    struct option_mark mark = flags->options.memory_alarm;
    if (!mark.share && mark.bytes <= 0)
        return;
    CLEANUP(gauge_deinit) struct gauge gauge;
    gauge_init(&gauge, mark);
    check_mark(flags, &gauge);

    pid_t watcher = adopts_orphans() ? fork_unseen() : fork_orphan();
    if (watcher == 0) {
        watcher_run(&flags->options, &gauge, outlet);
        _exit(EXIT_SUCCESS);
    }
    if (watcher < 0)
        complain("warning: there will be no memory alarm: cannot start its watcher: %s",
                 strerror(errno));
    else /* Under Yama, a program that has no hook to ask could otherwise give no stacks. */
        prctl(PR_SET_PTRACER, watcher);
}
