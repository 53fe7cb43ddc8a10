#include "backtracer/daemon/handler.h"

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
#include "backtracer/reporter.h"
#include "backtracer/target/environment.h"

enum {
    CLIENT_GROUPS_MAX = 1024
};

struct handler {
    struct reporter reporter;
    struct hook_target hook;
    const struct options *options; /* the daemon's */
    uid_t client_uid;
    gid_t client_gid;
    bool json_is_clients;
};

/* We write to descriptors that the client chose, and a capability changes what a write does. */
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
    reporter_reset_signals();
    become_expendable();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != daemon)
        _exit(EXIT_FAILURE);
    keep_only_file_access();
}

static void settle_options(void *argument)
{
    struct handler *handler = argument;
    struct pipeline *pipeline = &handler->reporter.pipeline;
    const struct options *ours = handler->options;
    pipeline->options.debug_dir = ours->debug_dir;
    pipeline->options.cache = ours->cache;
    pipeline->options.debuginfod = ours->debuginfod;
    pipeline->options.max_memory = ours->max_memory;
    pipeline->options.source = SOURCE_NO; /* its paths come from the client's files */

    /* HOME says what `sanitize` hides, but also where debuginfod writes. */
    const char *const adopted[] = {"NO_COLOR", "TERM", "USER", ours->debuginfod ? NULL : "HOME",
                                   NULL};
    for (const char *const *name = adopted; *name; name++)
        unsetenv(*name);
    environment_adopt_saved(pipeline->target, adopted);
}

/* The client's clock may be another than ours, or its word on it false. */
static void settle_deadline(struct hook_target *hook, const struct options *ours)
{
    int64_t now = monotonic_ns();
    int64_t *started_ns = &hook->target.event.monotonic_ns;
    bool has_limit = ours->deadline_ms != OPTION_UNLIMITED;
    if (hook->deadline_ms <= 0 || (has_limit && hook->deadline_ms > ours->deadline_ms))
        hook->deadline_ms = MIN(ours->deadline_ms, UINT32_MAX);
    if (*started_ns > now || *started_ns < 0 ||
        deadline_passed(deadline_after(*started_ns, hook->deadline_ms)))
        *started_ns = now;
}

static bool is_clients(const struct handler *handler, int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_uid == handler->client_uid;
}

static bool is_in_group(const struct handler *handler, gid_t group)
{
    gid_t groups[CLIENT_GROUPS_MAX];
    socklen_t size = sizeof groups;
    if (getsockopt(handler->hook.socket, SOL_SOCKET, SO_PEERGROUPS, groups, &size) != 0)
        size = 0;
    for (size_t i = 0; i < size / sizeof *groups; i++) {
        if (groups[i] == group)
            return true;
    }
    return group == handler->client_gid;
}

static bool client_may_add_to(const struct handler *handler, int directory)
{
    struct stat status;
    if (fstat(directory, &status) != 0)
        return false;
    mode_t needed = is_in_group(handler, status.st_gid) ? S_IWGRP | S_IXGRP : S_IWOTH | S_IXOTH;
    return status.st_uid == handler->client_uid || (status.st_mode & needed) == needed;
}

/*
 * We give a core its name with our own rights. So the file must be the client's, and the directory
 * one where the client could have put it.
 */
static int open_for_core(struct handler *handler, enum sink sink)
{
    AUTO_CLOSE int fd = hook_target_open_sink(&handler->hook, sink);
    if (handler->client_uid == geteuid())
        return take_fd(&fd);
    if (fd < 0)
        return fd == -EOPNOTSUPP ? -EPERM : fd; /* or the delivery would make a file of ours */
    struct stat status;
    bool is_allowed = sink == SINK_CORE || sink == SINK_MINIDUMP
                          ? is_clients(handler, fd) && fstat(fd, &status) == 0 &&
                                S_ISREG(status.st_mode) && !status.st_nlink
                          : client_may_add_to(handler, fd);
    return is_allowed ? take_fd(&fd) : -EPERM;
}

/* `keep` removes files that have the owner of the new one, which must then be the client. */
static int open_sink(void *argument, enum sink sink)
{
    struct handler *handler = argument;
    if (sink >= SINK_CORE_DIRECTORY)
        return open_for_core(handler, sink);
    if ((sink == SINK_OUTPUT_DIRECTORY && !is_clients(handler, handler->hook.output)) ||
        (sink == SINK_JSON_DIRECTORY && !handler->json_is_clients))
        return -EPERM;
    int fd = hook_target_open_sink(&handler->hook, sink);
    if (sink == SINK_JSON)
        handler->json_is_clients = is_clients(handler, fd);
    return fd;
}

/*
 * What we wrote to a socket would bear our ids. The journal would file it under our unit, and a
 * service that obeys root would obey the client.
 */
static int write_to_socket(void *argument, int stream, const char *bytes, size_t size)
{
    return hook_target_write(&((struct handler *)argument)->hook, stream, bytes, size);
}

static void keep_copy(void *argument)
{
    struct handler *handler = argument;
    struct view view = delivery_full_view(&handler->reporter.delivery, FORMAT_JSON);
    archive_report(&view, handler->options, handler->hook.deadline);
}

/* Copies of the test crashes of `inquest doctor` would push real ones out of `keep`. */
static bool is_trial(const struct target *target)
{
    static const char name[] = "inquest-trial";
    return strncmp(target->name, name, strlen(name)) == 0;
}

static void serve_crash(struct handler *handler)
{
    struct reporter *reporter = &handler->reporter;
    settle_deadline(&handler->hook, handler->options);
    if (!reporter_init(reporter, &handler->hook) ||
        !notes_attempt(&reporter->pipeline.report.notes, "reading the options", settle_options,
                       handler))
        return;
    reporter_prepare(reporter);
    reporter->delivery.open_sink = open_sink;
    reporter->delivery.write_to_socket = write_to_socket;
    reporter->delivery.owner = handler;
    reporter->delivery.has_no_stderr = true;
    bool keeps_copy = *handler->options->json_to && !is_trial(&handler->hook.target);
    if (keeps_copy)
        reporter->pipeline.needs = delivery_full_view(&reporter->delivery, FORMAT_JSON).options;
    if (delivery_wants_memory_files(&reporter->delivery))
        reporter->pipeline.needs.threads = THREADS_ALL;

    bool reported = reporter_deliver(reporter);
    /* If its output failed, the hook had better try for itself: it has a stderr to fall back on. */
    if (reported && (!reporter->delivery.error || handler->hook.output < 0)) {
        reporter_write_memory_files(reporter);
        hook_target_finish(&handler->hook);
    }
    /* Neither the client nor the reader of its output need wait for our own copy. */
    shutdown(handler->hook.socket, SHUT_RDWR);
    hook_target_deinit(&handler->hook);
    if (reported && keeps_copy)
        notes_attempt(&reporter->pipeline.report.notes, "keeping a copy", keep_copy, handler);
    reporter_deinit(reporter);
}

void daemon_handler_run(int client, const struct options *options, pid_t daemon)
{
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    confine(daemon);
    struct handler handler = {.options = options, .client_uid = peer.uid, .client_gid = peer.gid};

    struct buffer problem = {0};
    enum hook_greeting greeting = hook_target_init(&handler.hook, client, NULL, &problem);
    handler.hook.target.is_foreign = true;
    if (greeting == HOOK_MISMATCHED)
        fprintf(stderr, "inquest: client %d: %s\n", peer.pid, problem.bytes);
    if (greeting == HOOK_UNDERSTOOD && handler.hook.target.event.kind == EVENT_CRASH)
        serve_crash(&handler);
    _exit(EXIT_SUCCESS);
}
