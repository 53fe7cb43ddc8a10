#include "backtracer/cli/run/supervisor.h"

#include <bsd/unistd.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "backtracer/cli/command.h"
#include "backtracer/cli/run/obstacle.h"
#include "backtracer/cli/run/post_mortem.h"
#include "backtracer/cli/run/relay.h"
#include "protocol/option_parser.h"

enum {
    EVENTS_AT_ONCE = 256,
    GATHER_PERIOD_MS = 5,
    SPARE_DESCRIPTORS = 512, /* for a report */
    DESCRIPTORS_MAX = 1 << 16,
};

struct supervisor {
    struct family family;
    struct relay relay;
    struct oom_watch oom;
    struct post_mortems reports;
    bool is_tracing;
    int stopped_by; /* the signal, while the child is stopped */
    bool has_ended;
    int status;
};

static void sees_kill(void *owner)
{
    oom_watch_spend_reserve(&((struct supervisor *)owner)->oom);
}

/* Nothing tells who sent it, and to kill a child of its own is routine for many a program. */
static bool wants_kill(void *owner, struct death *death)
{
    struct supervisor *supervisor = owner;
    death->is_out_of_memory = oom_watch_take_kill(&supervisor->oom);
    return death->is_out_of_memory || death->pid == supervisor->relay.child;
}

static void takes_death(void *owner, struct death *death)
{
    post_mortems_begin(&((struct supervisor *)owner)->reports, death);
}

static enum signal_fate sees_signal(void *owner, pid_t tid, siginfo_t *info)
{
    return relay_see_signal(&((struct supervisor *)owner)->relay, tid, info);
}

static void take_event(struct supervisor *supervisor, pid_t tid, int status)
{
    if (post_mortems_take_end(&supervisor->reports, tid, status))
        return;
    if (tid == supervisor->relay.child && !supervisor->has_ended) {
        supervisor->has_ended = !WIFSTOPPED(status);
        supervisor->status = status;
        supervisor->stopped_by = family_stop_signal(tid, status);
    }
    family_handle(&supervisor->family, tid, status);
}

/*
 * All that are ready are collected before any is resumed, or two busy threads could keep the rest
 * from their turn. As PID 1, this also reaps the orphans.
 */
static void take_events(struct supervisor *supervisor)
{
    struct {
        pid_t tid;
        int status;
    } events[EVENTS_AT_ONCE];
    size_t count;
    do {
        for (count = 0; count < COUNT_OF(events); count++) {
            events[count].tid = waitpid(-1, &events[count].status, __WALL | WNOHANG | WUNTRACED);
            if (events[count].tid <= 0)
                break;
        }
        for (size_t i = 0; i < count; i++)
            take_event(supervisor, events[i].tid, events[i].status);
    } while (count == COUNT_OF(events));
}

static void take_signal(struct supervisor *supervisor, const siginfo_t *info)
{
    if (post_mortems_take_signal(&supervisor->reports, info))
        return;
    bool is_for_child = info->si_signo != SIGCHLD || info->si_code <= 0;
    bool was_pending = is_for_child && relay_is_pending(&supervisor->relay, info->si_signo);
    take_events(supervisor);
    if (is_for_child && !supervisor->has_ended)
        relay_forward(&supervisor->relay, info, was_pending);
}

static _Noreturn void serve(struct supervisor *supervisor)
{
    for (;;) {
        bool is_gathering = family_gather(&supervisor->family);
        struct deadline next = post_mortems_enforce(&supervisor->reports);
        if (is_gathering) {
            next.at_ns = MIN(next.at_ns, deadline_after(monotonic_ns(), GATHER_PERIOD_MS).at_ns);
        } else if (LIST_EMPTY(&supervisor->reports.running)) {
            /* The kernel lets go of any process that is left. */
            if (supervisor->has_ended)
                relay_follow_end(supervisor->status);
            if (supervisor->stopped_by && supervisor->relay.expects_stop) {
                take_events(supervisor);
                if (supervisor->stopped_by)
                    relay_follow_stop(&supervisor->relay, supervisor->stopped_by);
                continue;
            }
            if (supervisor->is_tracing) {
                oom_watch_look(&supervisor->oom);
                next = supervisor->oom.next_look;
            }
        }
        siginfo_t info;
        if (relay_await_signal(&info, deadline_poll_timeout(next)))
            take_signal(supervisor, &info);
    }
}

/* systemd says by these which process its sockets and its watchdog are meant for. */
static void inherit_pid_variables(pid_t supervisor)
{
    static const char *const names[] = {"LISTEN_PID", "WATCHDOG_PID"};
    char own[16];
    snprintf(own, sizeof own, "%d", getpid());
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        if (value && strtol(value, NULL, 10) == supervisor)
            setenv(names[i], own, true);
    }
}

/* Says that it is ready, and goes on when the supervisor has closed its end. */
static _Noreturn void become_program(const struct supervised *program, int line)
{
    inherit_pid_variables(getppid());
    program->prepare(program->argument);
    char byte = 0;
    send(line, &byte, 1, MSG_NOSIGNAL);
    while (read(line, &byte, 1) < 0 && errno == EINTR)
        continue;
    close(line);
    _exit(program->execute(program->argument));
}

/* Returns our end of a line to the child, which waits. Or -1. */
static int start_child(const struct supervised *program, pid_t *child)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    uint64_t mask = relay_set_mask(RELAY_SIGNALS);
    struct sigaction on_child;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &on_child);
    *child = fork();
    if (!*child) {
        close(ends[0]);
        sigaction(SIGCHLD, &on_child, NULL);
        relay_set_mask(mask);
        become_program(program, ends[1]);
    }
    if (*child < 0)
        return -1;
    close(ends[1]);
    (void)!read(ends[0], &(char){0}, 1);
    return ends[0];
}

static bool may_name_a_descriptor(const char *destination)
{
    return option_stream(destination) == STDOUT_FILENO || strncmp(destination, "/dev/", 5) == 0 ||
           strncmp(destination, "/proc/self/", strlen("/proc/self/")) == 0;
}

/* When the program closes a pipe or a socket, the other end must hear of it. */
static void drop_descriptors(const struct options *options)
{
    if (may_name_a_descriptor(options->output_to) || may_name_a_descriptor(options->json_to) ||
        may_name_a_descriptor(options->summary_to))
        return;
    closefrom(STDERR_FILENO + 1);
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
}

/* Otherwise a file that we open could become the stderr that we write to. */
static void plug_standard_descriptors(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/", O_PATH) < 0)
            return;
    }
}

static size_t processes_with_room_for_files(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = MIN(limit.rlim_max, DESCRIPTORS_MAX);
    setrlimit(RLIMIT_NOFILE, &limit);
    return less_or_zero(limit.rlim_cur, SPARE_DESCRIPTORS) /
           (sizeof(struct process_files) / sizeof(int));
}

static bool is_enabled(const struct options *options)
{
    return options->enable == WHEN_TTY ? isatty(STDERR_FILENO) : options->enable == WHEN_YES;
}

static bool begin_tracing(const struct supervised *program, pid_t child)
{
    AUTO_BUFFER struct buffer why = {0};
    if (program->obstacle)
        buffer_add(&why, program->obstacle);
    else if (family_adopt(child, &why))
        return true;
    complain("warning: cannot trace %s: %s; it runs with the hook alone", program->name,
             buffer_text(&why));
    obstacle_warn(program->name, false);
    return false;
}

void supervisor_run(const struct options *options, const struct supervised *program)
{
    static struct supervisor supervisor;
    int line = start_child(program, &supervisor.relay.child);
    if (line < 0) {
        complain("cannot start a process for %s: %s", program->name, strerror(errno));
        return;
    }
    supervisor.is_tracing = is_enabled(options) && begin_tracing(program, supervisor.relay.child);
    close(line);
    drop_descriptors(options);
    plug_standard_descriptors();

    supervisor.family.signals = (uint64_t)options->signals;
    supervisor.family.files_left = processes_with_room_for_files();
    supervisor.family.listener =
        (struct family_listener){sees_kill, wants_kill, takes_death, sees_signal, &supervisor};
    supervisor.reports = (struct post_mortems){options, &supervisor.family, &supervisor.oom};
    if (supervisor.is_tracing)
        oom_watch_init(&supervisor.oom);
    serve(&supervisor);
}
