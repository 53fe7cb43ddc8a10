#include "backtracer/cli/inquiry.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "backtracer/cli/bell.h"
#include "backtracer/cli/flags.h"
#include "backtracer/cli/presence.h"
#include "backtracer/unwind/arch.h"
#include "backtracer/util/deadline.h"

enum {
    /* A program that is starting has no hook yet, so bad news must last this long to count. */
    SETTLING_MS = 100,
    SETTLING_STEP_MS = 5,
    FIRST_PAUSE_MS = 4,
    LONGEST_PAUSE_MS = 250,
    SPARE_AFTER_MS = 1000, /* of SIGURG going unanswered */
    ANSWER_GRACE_MS = 1000,
    HANG_UPS_MAX = 3,
    HEAP_TRIES_MAX = 3,
};

struct progress {
    const struct inquiry *inquiry;
    struct deadline deadline;
    struct buffer *problem;
    struct tasks tasks;
    enum presence presence;
    int64_t pause_ms;
    bool was_rung, was_busy;
    int tries; /* that ended in DUMP_RECORD_AGAIN */
};

enum reply {
    REPLY_WHOLE,
    REPLY_BUSY,
    REPLY_AGAIN,
    REPLY_HUNG_UP,
    REPLY_FAILED
};

static bool find_hook(struct progress *progress)
{
    for (int waited = 0;; waited += SETTLING_STEP_MS) {
        progress->presence =
            presence_of(progress->inquiry->pid, &progress->tasks, progress->problem);
        if (progress->presence == PRESENCE_SEEN || progress->presence == PRESENCE_INFERRED)
            return true;
        if (waited >= SETTLING_MS)
            return false;
        poll(NULL, 0, SETTLING_STEP_MS);
    }
}

static struct deadline next_pause(struct progress *progress)
{
    struct deadline end = deadline_after(monotonic_ns(), progress->pause_ms);
    progress->pause_ms = MIN(2 * progress->pause_ms, LONGEST_PAUSE_MS);
    return (struct deadline){MIN(end.at_ns, progress->deadline.at_ns)};
}

/*
 * The spare signal kills a process that has no hook, so an inference is not enough for it. Nor is
 * the first look, at which SIGURG may be blocked for just a moment.
 */
static void ring(struct progress *progress, struct bell *bell, bool is_overdue)
{
    bool has_spare = progress->presence == PRESENCE_SEEN;
    const struct tasks *tasks = &progress->tasks;
    if ((!(has_spare && is_overdue) && bell_ring(bell, tasks, SIGURG)) ||
        (has_spare && progress->pause_ms > FIRST_PAUSE_MS && bell_ring(bell, tasks, STOP_SIGNAL)))
        progress->was_rung = true;
}

static const char *explain_silence(const struct progress *progress)
{
    if (progress->was_busy)
        return "it was busy with other reports until the deadline";
    if (progress->was_rung)
        return "it did not answer before the deadline; it may be stuck in the kernel, out of "
               "descriptors, or busy with another report";
    if (progress->presence == PRESENCE_INFERRED)
        return "all its threads block SIGURG, and the other way to ring takes CAP_SYS_PTRACE";
    return "none of its threads takes a signal; it may be stuck in the kernel, or busy with "
           "another report";
}

/* The listener closes on return, which frees a hook that has answered a second ring too. */
static int reach(struct progress *progress)
{
    if (!find_hook(progress))
        return -1;
    CLEANUP(bell_deinit) struct bell bell;
    if (!bell_init(&bell, &progress->tasks.all[0], progress->problem))
        return -1;
    struct deadline overdue = deadline_after(monotonic_ns(), SPARE_AFTER_MS);
    while (!deadline_passed(progress->deadline)) {
        ring(progress, &bell, deadline_passed(overdue));
        struct deadline pause = next_pause(progress);
        while (!deadline_passed(pause) && deadline_wait(pause, bell.listener, POLLIN)) {
            int connection = bell_accept(&bell, progress->inquiry->pid);
            if (connection >= 0)
                return connection;
        }
        if (!find_hook(progress))
            return -1;
    }
    buffer_add(progress->problem, explain_silence(progress));
    return -1;
}

/* A failure shows in the reply: a hook that refuses us says why and hangs up unasked. */
static void send_request(const struct progress *progress, int connection)
{
    struct wire_dump_request request = progress->inquiry->request;
    request.header =
        (struct wire_header){WIRE_MAGIC, WIRE_VERSION, sizeof request, arch.elf_machine};
    int left_ms = deadline_poll_timeout(progress->deadline);
    request.deadline_ms = left_ms < 0 ? 0 : (uint32_t)MAX(left_ms, 1);
    if (progress->tries >= HEAP_TRIES_MAX - 1)
        request.heap_flags |= HEAP_LAST_TRY;
    send(connection, &request, sizeof request, MSG_NOSIGNAL);
}

static enum reply fail(const struct progress *progress, const char *why)
{
    buffer_add(progress->problem, why);
    return REPLY_FAILED;
}

static enum reply receive_reply(const struct progress *progress, int connection)
{
    const struct inquiry *inquiry = progress->inquiry;
    struct deadline limit = inquiry->deadline_ms < 0
                                ? DEADLINE_NEVER
                                : deadline_after(progress->deadline.at_ns, ANSWER_GRACE_MS);
    bool has_begun = false;
    while (!deadline_passed(limit) && deadline_wait(limit, connection, POLLIN)) {
        char record[DUMP_RECORD_MAX + 1];
        ssize_t size = recv(connection, record, DUMP_RECORD_MAX, 0);
        /* A reset only says that our request went unread. The reason is still to be had. */
        if (size < 0 && (errno == EAGAIN || errno == ECONNRESET))
            continue;
        if (size <= 0)
            return has_begun ? fail(progress, "its answer broke off") : REPLY_HUNG_UP;
        record[size] = '\0';
        if (*record == DUMP_RECORD_END)
            return REPLY_WHOLE;
        if (*record == DUMP_RECORD_ERROR)
            return fail(progress, record + 1);
        if (*record == DUMP_RECORD_BUSY && !has_begun)
            return REPLY_BUSY;
        if (*record == DUMP_RECORD_AGAIN && !has_begun)
            return REPLY_AGAIN;
        if (*record == DUMP_RECORD_PROGRESS && inquiry->show_progress && !has_begun)
            inquiry->show_progress(inquiry->argument, record + 1);
        if (*record != DUMP_RECORD_DATA)
            continue;
        has_begun = true;
        const char *problem = inquiry->receive(inquiry->argument, record + 1, (size_t)size - 1);
        if (problem)
            return fail(progress, problem);
    }
    return fail(progress, "its answer did not come before the deadline");
}

static enum inquiry_outcome ask(struct progress *progress)
{
    for (int hang_ups = 0; hang_ups < HANG_UPS_MAX && progress->tries < HEAP_TRIES_MAX;) {
        AUTO_CLOSE int connection = reach(progress);
        if (connection < 0)
            return progress->presence == PRESENCE_ABSENT ? INQUIRY_NO_HOOK : INQUIRY_FAILED;
        send_request(progress, connection);
        enum reply reply = receive_reply(progress, connection);
        if (reply == REPLY_WHOLE || reply == REPLY_FAILED)
            return reply == REPLY_WHOLE ? INQUIRY_ANSWERED : INQUIRY_FAILED;
        progress->was_busy = reply == REPLY_BUSY;
        hang_ups += reply == REPLY_HUNG_UP;
        progress->tries += reply == REPLY_AGAIN;
        poll(NULL, 0, deadline_poll_timeout(next_pause(progress)));
    }
    buffer_add(progress->problem,
               "its backtracer keeps ending early, killed or cut off by an exec");
    return INQUIRY_FAILED;
}

enum inquiry_outcome inquiry_run(const struct inquiry *inquiry, struct buffer *problem)
{
    struct progress progress = {
        .inquiry = inquiry,
        .deadline = deadline_after(monotonic_ns(), inquiry->deadline_ms),
        .problem = problem,
        .pause_ms = FIRST_PAUSE_MS,
    };
    enum inquiry_outcome outcome = ask(&progress);
    tasks_deinit(&progress.tasks);
    return outcome;
}

pid_t inquiry_take_pid(const struct flags *flags, char **arguments)
{
    if (!arguments[0])
        flags_refuse(flags, "no process id");
    if (arguments[1])
        flags_refuse(flags, "unexpected argument '%s'; give one process id", arguments[1]);
    char *end;
    long pid = strtol(arguments[0], &end, 10);
    if (pid < 1 || pid > INT32_MAX || end[strspn(end, " \t\r\n")])
        flags_refuse(flags, "'%s' is not a process id", arguments[0]);
    return (pid_t)pid;
}
