#include "backtracer/target/proc/own_filter.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdalign.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "backtracer/base/alloc.h"

/* By these names, since /proc may number the processes of another namespace. */
static void read_own_file(const char *path, struct buffer *text)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    buffer_read(text, fd, SIZE_MAX);
}

static struct task own_task(void)
{
    AUTO_BUFFER struct buffer status = {0};
    read_own_file("/proc/thread-self/status", &status);
    struct task self = {0};
    task_parse(&self, buffer_text(&status));
    return self;
}

bool own_filter_exists(void)
{
    return own_task().is_filtered;
}

static int end_at_once(void *unused)
{
    return unused != NULL;
}

static void make_call(const struct trial_call *call)
{
    /* No flags that make a clone fail would look real to a filter. */
    alignas(16) char stack[4096];
    if (call->make)
        call->make();
    else if (call->number == SYS_clone)
        waitpid(clone(end_at_once, stack + sizeof stack, (int)call->arguments[0], NULL), NULL,
                __WALL);
    else
        syscall(call->number, call->arguments[0], call->arguments[1], call->arguments[2], 0, 0, 0);
}

static _Noreturn void try_calls(const struct trial_call *calls, size_t count,
                                volatile size_t *survived)
{
    /* We may have the hook too, which must not report a trap. */
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){UINT64_MAX}, NULL, sizeof(uint64_t));
    prctl(PR_SET_DUMPABLE, 0);
    for (; *survived < count; ++*survived)
        make_call(&calls[*survived]);
    for (;;)
        syscall(SYS_exit_group, 0);
}

const struct trial_call *own_filter_find_fatal(const struct trial_call *calls, size_t count)
{
    /* Without /proc there is no telling. */
    struct task self = own_task();
    if (self.state && !self.is_filtered)
        return NULL;
    size_t *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    alloc_check(shared == MAP_FAILED ? NULL : shared);
    pid_t child = fork();
    if (child == 0)
        try_calls(calls, count, shared);
    if (child > 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    size_t survived = *shared;
    munmap(shared, sizeof *shared);
    return survived < count ? &calls[survived] : NULL;
}

static bool is_in_our_cgroup(const struct task *task)
{
    AUTO_BUFFER struct buffer ours = {0};
    AUTO_BUFFER struct buffer theirs = {0};
    read_own_file("/proc/thread-self/cgroup", &ours);
    /* A thread that has gone since it was listed makes no more calls. */
    int error = task_read_file(task, "cgroup", &theirs);
    return error == ENOENT || error == ESRCH ||
           strcmp(buffer_text(&ours), buffer_text(&theirs)) == 0;
}

/*
 * A container's runtime gives the same filters to all that it starts in one cgroup, and a program
 * can only add to them. Where the kernel gives no count, a thread that lacks no_new_privs has not
 * added one in the usual way.
 */
static bool has_our_filters(const struct task *task, const struct task *self)
{
    return self->is_filtered && task->filter_count == self->filter_count &&
           (task->filter_count || !task->has_no_new_privileges) && is_in_our_cgroup(task);
}

/* The oldest ancestor with as many filters, or 0 if that got them from outside the cgroup. */
static pid_t source_of_filters(struct task task)
{
    struct task parent;
    while (task_read(&parent, task.parent, task.parent) && is_in_our_cgroup(&parent)) {
        if (!parent.is_filtered || parent.filter_count != task.filter_count)
            return task.pid;
        task = parent;
    }
    return 0;
}

bool own_filter_covers(const struct tasks *tasks, bool is_kin)
{
    struct task self = own_task();
    const struct task *filtered = NULL;
    for (size_t i = 0; i < tasks->count; i++) {
        const struct task *task = &tasks->all[i];
        if (!task->is_filtered)
            continue;
        if (!has_our_filters(task, &self))
            return false;
        filtered = task;
    }
    return !filtered || is_kin || source_of_filters(*filtered) == source_of_filters(self);
}
