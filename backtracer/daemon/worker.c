#include "backtracer/daemon/worker.h"

#include <errno.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "backtracer/base/expendable.h"
#include "backtracer/daemon/archive.h"
#include "backtracer/job/hook_job.h"
#include "backtracer/target/hook/hook_options.h"

struct worker {
    struct hook_job work;
    struct hook_target hook;
    const struct options *options; /* the daemon's */
    uid_t client_uid;
    bool json_is_clients;
};

/* We write to descriptors that the client chose, and a capability changes what such a write does.
 */
static void keep_only_file_access(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &header, sets);
    uint32_t kept =
        sets[0].effective & (CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_DAC_READ_SEARCH));
    sets[0] = (struct __user_cap_data_struct){kept, kept};
    sets[1] = (struct __user_cap_data_struct){0};
    syscall(SYS_capset, &header, sets);
}

static void confine(pid_t daemon)
{
    hook_job_reset_signals();
    become_expendable();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != daemon)
        _exit(EXIT_FAILURE);
    keep_only_file_access();
}

static void settle_options(void *argument)
{
    struct worker *worker = argument;
    struct job *job = &worker->work.job;
    const struct options *ours = worker->options;
    hook_options_read(&job->options, job->target, &job->report);
    job->options.debug_dir = ours->debug_dir;
    job->options.cache = ours->cache;
    job->options.debuginfod = ours->debuginfod;
    job->options.max_memory = ours->max_memory;
    job->options.source = SOURCE_NO; /* its paths come from the client's files */

    /* HOME says what `sanitize` hides, but also where debuginfod writes. */
    const char *const adopted[] = {"NO_COLOR", "TERM", "USER", ours->debuginfod ? NULL : "HOME",
                                   NULL};
    for (const char *const *name = adopted; *name; name++)
        unsetenv(*name);
    hook_options_adopt_environment(job->target, &job->report.arena, adopted);
}

/* The client's clock may be another than ours, or its word on it false. */
static void settle_deadline(struct crash_context *context, const struct options *ours)
{
    int64_t now = monotonic_ns();
    bool has_limit = ours->deadline_ms != OPTION_UNLIMITED;
    if (context->deadline_ms <= 0 || (has_limit && context->deadline_ms > ours->deadline_ms))
        context->deadline_ms = ours->deadline_ms;
    context->deadline_ms = MIN(context->deadline_ms, UINT32_MAX);
    if (context->monotonic_ns > now || context->monotonic_ns < 0 ||
        deadline_passed(deadline_after(context->monotonic_ns, context->deadline_ms)))
        context->monotonic_ns = now;
}

static bool is_clients(const struct worker *worker, int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_uid == worker->client_uid;
}

/* `keep` removes files that have the owner of the new one, which must then be the client. */
static int open_sink(void *argument, enum wire_sink sink)
{
    struct worker *worker = argument;
    if ((sink == WIRE_SINK_OUTPUT_DIRECTORY && !is_clients(worker, worker->hook.output)) ||
        (sink == WIRE_SINK_JSON_DIRECTORY && !worker->json_is_clients))
        return -EPERM;
    int fd = hook_target_open_sink(&worker->hook, sink);
    if (sink == WIRE_SINK_JSON)
        worker->json_is_clients = is_clients(worker, fd);
    return fd;
}

/*
 * What we wrote to a socket would bear our ids. The journal would file it under our unit, and a
 * service that obeys root would obey the client.
 */
static int write_to_socket(void *argument, int stream, const char *bytes, size_t size)
{
    return hook_target_write(&((struct worker *)argument)->hook, stream, bytes, size);
}

static void keep_copy(void *argument)
{
    struct worker *worker = argument;
    struct view view = delivery_full_view(&worker->work.delivery, FORMAT_JSON);
    archive_report(&view, worker->options, worker->hook.deadline);
}

/* Copies of the test crashes of `inquest doctor` would push real ones out of `keep`. */
static bool is_trial(const struct report *report)
{
    static const char name[] = "inquest-trial";
    return report->process_name && strncmp(report->process_name, name, strlen(name)) == 0;
}

static void serve_crash(struct worker *worker)
{
    struct hook_job *work = &worker->work;
    settle_deadline(&worker->hook.target.context, worker->options);
    if (!job_init(&work->job, &worker->hook.target) ||
        !notes_attempt(&work->job.report.notes, "reading the options", settle_options, worker))
        return;
    hook_job_prepare(work);
    work->delivery.open_sink = open_sink;
    work->delivery.write_to_socket = write_to_socket;
    work->delivery.owner = worker;
    work->delivery.has_no_stderr = true;
    bool keeps_copy = *worker->options->json_to && !is_trial(&work->job.report);
    if (keeps_copy)
        work->job.needs = delivery_full_view(&work->delivery, FORMAT_JSON).options;

    bool reported = crash_job_report(work);
    /* If its output failed, the hook had better try for itself: it has a stderr to fall back on. */
    if (reported && (!work->delivery.error || worker->hook.output < 0))
        hook_target_finish(&worker->hook);
    /* Neither the client nor the reader of its output need wait for our own copy. */
    shutdown(worker->hook.socket, SHUT_RDWR);
    hook_target_deinit(&worker->hook);
    if (reported && keeps_copy)
        notes_attempt(&work->job.report.notes, "keeping a copy", keep_copy, worker);
    delivery_deinit(&work->delivery);
    job_deinit(&work->job);
}

void daemon_worker_run(int client, const struct options *options, pid_t daemon)
{
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    confine(daemon);
    struct worker worker = {.options = options, .client_uid = peer.uid};
    worker.work.hook = &worker.hook;

    struct buffer problem = {0};
    uint32_t ready[2] = {WIRE_READY};
    send(client, ready, sizeof ready, MSG_NOSIGNAL);
    enum hook_greeting greeting = hook_target_init(&worker.hook, client, &problem);
    worker.hook.target.is_foreign = true;
    if (greeting == HOOK_MISMATCHED)
        fprintf(stderr, "inquest: client %d: %s\n", peer.pid, problem.bytes);
    if (greeting == HOOK_UNDERSTOOD && worker.hook.target.context.kind == WIRE_KIND_CRASH)
        serve_crash(&worker);
    _exit(EXIT_SUCCESS);
}
