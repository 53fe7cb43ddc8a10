#include "backtracer/cli/run/post_mortem.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/wait.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/expendable.h"
#include "backtracer/base/text/escape.h"
#include "backtracer/cli/command.h"
#include "backtracer/cli/run/destinations.h"
#include "backtracer/reporter.h"
#include "backtracer/target/child/child_target.h"
#include "protocol/signal_names.h"

enum {
    GRACE_MS = 700, /* after the deadline, for a slow reader of the report */
    /* By then the kernel has taken an OOM victim's memory, and others may be waiting for it. */
    KILLED_HOLD_MAX_MS = 2000,
    END_PERCENT = 30, /* of the time that is left, for a released process to free its memory */
};

/* From a fork: it has read all that it needs. Two must not merge, so it is a real-time signal. */
#define RELEASE_SIGNAL SIGRTMAX

struct post_mortem {
    LIST_ENTRY(post_mortem) link;
    pid_t reporter;
    struct death *death; /* NULL once it is released */
    struct deadline release_at, give_up_at;
    /* For a line in place of the report. */
    pid_t pid;
    int signal;
    char name[THREAD_NAME_SIZE];
};

struct reporting {
    struct child_target *child;
    struct pipeline pipeline;
    pid_t supervisor;
};

static void release_early(void *argument)
{
    struct reporting *reporting = argument;
    if (getppid() == reporting->supervisor)
        kill(reporting->supervisor, RELEASE_SIGNAL);
    child_target_await_end(reporting->child,
                           deadline_share(reporting->pipeline.deadline, END_PERCENT));
}

/* In the fork. True also if a hook has made the report. */
static bool report(struct child_target *child, const struct options *options,
                   const struct memory_use *memory)
{
    struct reporting reporting = {child, .supervisor = getppid()};
    struct pipeline *pipeline = &reporting.pipeline;
    reporter_reset_signals();
    become_expendable();
    /* In case the supervisor is not there to end us. */
    if (options->deadline_ms != OPTION_UNLIMITED) {
        signal(SIGALRM, SIG_DFL);
        alarm((unsigned)(options->deadline_ms / 1000 + 3));
    }
    if (!child_target_open(child))
        return true;
    pipeline_init(pipeline, &child->target);
    pipeline->options = *options;
    pipeline->report.memory = *memory;
    if (child->target.event.signal.number == SIGKILL) {
        pipeline->release = release_early;
        pipeline->owner = &reporting;
        pipeline->options.core_to = pipeline->options.minidump_to = ""; /* it is gone by then */
    }
    destinations_prepare(pipeline);
    bool is_done = !pipeline_run(pipeline) && destinations_deliver(pipeline);
    pipeline_deinit(pipeline);
    return is_done;
}

static void release(struct post_mortems *all, struct post_mortem *one)
{
    if (one->death)
        family_release(all->family, one->death);
    one->death = NULL;
    one->release_at = DEADLINE_NEVER;
}

/* `failure` is NULL if there was none. */
static void finish(struct post_mortems *all, struct post_mortem *one, const char *failure)
{
    release(all, one);
    /* The other processes wait while we do. And with no signal, it may have been no crash. */
    if (failure && one->signal && poll(&(struct pollfd){STDERR_FILENO, POLLOUT}, 1, 0) == 1) {
        AUTO_BUFFER struct buffer name = {0};
        escape_for_terminal(&name, one->name);
        complain("%s (pid %d) died of %s, and has no report: %s", buffer_text(&name), one->pid,
                 signal_name(one->signal), failure);
    }
    LIST_REMOVE(one, link);
    free(one);
}

void post_mortems_begin(struct post_mortems *all, struct death *death)
{
    int64_t allowed_ms = all->options->deadline_ms;
    struct post_mortem *one = alloc_zeroed(1, sizeof *one);
    *one = (struct post_mortem){
        .death = death,
        .release_at = DEADLINE_NEVER,
        .give_up_at = deadline_after(death->monotonic_ns,
                                     allowed_ms < 0 ? allowed_ms : allowed_ms + GRACE_MS),
        .pid = death->pid,
        .signal = WIFSIGNALED(death->status) ? WTERMSIG(death->status) : 0,
    };
    LIST_INSERT_HEAD(&all->running, one, link);

    CLEANUP(child_target_deinit) struct child_target child;
    if (!child_target_init(&child, all->family, death)) {
        strcpy(one->name, "a process");
        finish(all, one, "none of its threads could be read");
        return;
    }
    memcpy(one->name, child.target.name, sizeof one->name);
    struct memory_use memory = {0};
    if (one->signal == SIGKILL) {
        one->release_at = deadline_after(death->monotonic_ns, KILLED_HOLD_MAX_MS);
        if (death->is_out_of_memory)
            memory = oom_watch_figures(all->oom, child.task.tid);
    }
    one->reporter = fork();
    if (!one->reporter)
        _exit(report(&child, all->options, &memory) ? EXIT_SUCCESS : EXIT_FAILURE);
    if (one->reporter < 0) {
        AUTO_FREE char *failure = alloc_format("cannot fork: %s", strerror(errno));
        finish(all, one, failure);
    }
}

static struct post_mortem *made_by(const struct post_mortems *all, pid_t reporter)
{
    struct post_mortem *one = LIST_FIRST(&all->running);
    while (one && one->reporter != reporter)
        one = LIST_NEXT(one, link);
    return one;
}

bool post_mortems_take_signal(struct post_mortems *all, const siginfo_t *info)
{
    if (info->si_signo != RELEASE_SIGNAL || info->si_code != SI_USER)
        return false;
    struct post_mortem *one = made_by(all, info->si_pid);
    if (one)
        release(all, one);
    return one || (info->si_pid && info->si_pid == all->last_reporter);
}

bool post_mortems_take_end(struct post_mortems *all, pid_t pid, int status)
{
    struct post_mortem *one = made_by(all, pid);
    if (!one || WIFSTOPPED(status))
        return one;
    const char *failure = WIFSIGNALED(status) ? "the process that was making it died"
                                              : "there was too little memory to make it";
    all->last_reporter = pid;
    finish(all, one, status ? failure : NULL);
    return true;
}

struct deadline post_mortems_enforce(struct post_mortems *all)
{
    struct deadline soonest = DEADLINE_NEVER;
    for (struct post_mortem *one = LIST_FIRST(&all->running), *next; one; one = next) {
        next = LIST_NEXT(one, link);
        if (deadline_passed(one->give_up_at)) {
            kill(one->reporter, SIGKILL);
            all->last_reporter = one->reporter;
            finish(all, one, "it was not ready by the deadline");
            continue;
        }
        if (deadline_passed(one->release_at))
            release(all, one);
        soonest.at_ns = MIN(soonest.at_ns, MIN(one->release_at.at_ns, one->give_up_at.at_ns));
    }
    return soonest;
}
