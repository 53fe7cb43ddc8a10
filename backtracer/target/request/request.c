#include "backtracer/target/request/request.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "backtracer/arch/arch.h"
#include "backtracer/target/request/presence.h"
#include "backtracer/target/request/records.h"
#include "backtracer/target/request/request_channel.h"
#include "backtracer/target/request/request_safety.h"
#include "protocol/dump_request.h"
#include "protocol/signal_names.h"

enum {
    /* A program that is starting has no hook yet, so bad news must last this long to count. */
    SETTLING_MS = 100,
    SETTLING_STEP_MS = 5,
    /* Each signal may disturb a call, so a slow answer must not bring a second. */
    FIRST_PAUSE_MS = 40,
    LONGEST_PAUSE_MS = 320,
    SPARE_AFTER_MS = 1000, /* of the first signal going unanswered */
    HANG_UP_PATIENCE_MS = 500,
    /* A process closes its descriptors a moment before it can be reaped. */
    EXIT_PAUSE_MS = 2,
    ANSWER_GRACE_MS = 1000,
    HANG_UPS_MAX = 3,
    REAP_ROUNDS_MAX = 25,
};

struct progress {
    pid_t pid;
    const struct dump_request *request;
    const struct answer_listener *listener;
    struct deadline deadline;
    struct buffer *problem;
    struct tasks tasks;
    enum presence presence;
    int64_t pause_ms;
    bool was_signalled, was_busy, was_answered;
    int tries; /* that ended in DUMP_RECORD_AGAIN */
};

enum reply {
    REPLY_WHOLE,
    REPLY_BUSY,
    REPLY_AGAIN,
    REPLY_HUNG_UP,
    REPLY_FAILED
};

static struct deadline next_pause(struct progress *progress)
{
    struct deadline end = deadline_after(monotonic_ns(), progress->pause_ms);
    progress->pause_ms = MIN(2 * progress->pause_ms, LONGEST_PAUSE_MS);
    return (struct deadline){MIN(end.at_ns, progress->deadline.at_ns)};
}

/* The spare signal may be the program's own, so on an inference it is only the last resort. */
static bool send_signal(struct progress *progress, struct request_channel *channel, bool is_overdue)
{
    bool prefers_spare = is_overdue && progress->presence == PRESENCE_SEEN;
    const struct tasks *tasks = &progress->tasks;
    return (prefers_spare && request_channel_signal(channel, tasks, REQUEST_SPARE_SIGNAL)) ||
           request_channel_signal(channel, tasks, REQUEST_SIGNAL) ||
           request_channel_signal(channel, tasks, REQUEST_SPARE_SIGNAL);
}

/* The hook blocks even the signals of libc's own while it makes a report. */
static bool seems_busy(const struct tasks *tasks)
{
    for (size_t i = 0; i < tasks->count; i++) {
        if (tasks->all[i].blocked & SIGNAL_BIT(STOP_SIGNAL))
            return true;
    }
    return false;
}

static const char *explain_silence(const struct progress *progress)
{
    if (progress->was_busy)
        return "it was busy with other reports until the deadline";
    if (progress->was_signalled && progress->tasks.count && progress->tasks.all[0].is_filtered)
        return "it did not answer before the deadline; its seccomp filter may forbid that, or it "
               "may be stuck in the kernel, out of descriptors, or busy with another report";
    if (progress->was_signalled)
        return "it did not answer before the deadline; it may be stuck in the kernel, out of "
               "descriptors, or busy with another report";
    if (seems_busy(&progress->tasks))
        return "none of its threads takes a signal; it may be busy with another report";
    return "all its threads block SIGURG, ignore it or wait for it, so its hook cannot be asked; "
           "run this command where it may trace";
}

static int await_connection(struct progress *progress, const struct request_channel *channel)
{
    do {
        struct deadline pause = next_pause(progress);
        while (!deadline_passed(pause) && deadline_wait(pause, channel->listener, POLLIN)) {
            int connection = request_channel_accept(channel, progress->pid);
            if (connection >= 0)
                return connection;
        }
    } while (!deadline_passed(progress->deadline) && request_channel_is_pending(channel));
    return -1;
}

/* A program may install a filter at any time, so this comes before each signal. */
static bool may_signal(struct progress *progress)
{
    for (int waited = 0;; waited += SETTLING_STEP_MS) {
        progress->presence = presence_of(progress->pid, &progress->tasks, progress->problem);
        if (progress->presence != PRESENCE_NONE)
            return request_is_safe(&progress->tasks, progress->request->is_kin, progress->problem);
        if (waited >= SETTLING_MS)
            return false;
        poll(NULL, 0, SETTLING_STEP_MS);
    }
}

/* The listener closes on return, which frees a hook that has answered a second signal too. */
static int reach(struct progress *progress)
{
    if (!may_signal(progress))
        return -1;
    CLEANUP(request_channel_deinit) struct request_channel channel;
    if (!request_channel_init(&channel, &progress->tasks.all[0], progress->problem))
        return -1;
    struct deadline overdue = deadline_after(monotonic_ns(), SPARE_AFTER_MS);
    for (int deaf_ms = 0; deaf_ms <= SETTLING_MS && !deadline_passed(progress->deadline);) {
        bool was_signalled = send_signal(progress, &channel, deadline_passed(overdue));
        progress->was_signalled |= was_signalled;
        deaf_ms = was_signalled || seems_busy(&progress->tasks) ? 0 : deaf_ms + SETTLING_STEP_MS;
        /* An earlier signal may still be answered. */
        int connection = -1;
        if (was_signalled || deadline_wait(deadline_after(monotonic_ns(), SETTLING_STEP_MS),
                                           channel.listener, POLLIN))
            connection = await_connection(progress, &channel);
        if (connection >= 0 || !may_signal(progress))
            return connection;
    }
    buffer_add(progress->problem, explain_silence(progress));
    return -1;
}

/* A failure shows in the reply: a hook that refuses us says why and hangs up unasked. */
static void send_request(const struct progress *progress, int connection)
{
    const struct dump_request *request = progress->request;
    int left_ms = deadline_poll_timeout(progress->deadline);
    struct wire_dump_request wire = {
        .header = {WIRE_MAGIC, WIRE_VERSION, sizeof wire, arch.elf_machine},
        .kind = request->is_about_heap ? WIRE_KIND_HEAP : WIRE_KIND_DUMP,
        .deadline_ms = left_ms < 0 ? 0 : (uint32_t)MAX(left_ms, 1),
        .holders_of = request->holders_of,
        .heap_flags = (request->wants_graph ? HEAP_WITH_GRAPH : 0) |
                      (request->wants_census ? HEAP_WITH_CENSUS : 0) |
                      (request->holds_process ? DUMP_HOLDS_PROCESS : 0) |
                      (request->offers_layouts ? HEAP_OFFERS_LAYOUTS : 0) |
                      (progress->tries >= HEAP_TRIES_MAX - 1 ? HEAP_LAST_TRY : 0),
    };
    memcpy(wire.thread, request->thread, sizeof wire.thread - 1);
    _Static_assert(sizeof wire.thread - 1 + sizeof wire.thread_rest == sizeof request->thread,
                   "a selector fits");
    memcpy(wire.thread_rest, request->thread + sizeof wire.thread - 1, sizeof wire.thread_rest);
    memcpy(wire.options, request->options, sizeof wire.options);
    send(connection, &wire, sizeof wire, MSG_NOSIGNAL);
}

static enum reply fail(const struct progress *progress, const char *why)
{
    buffer_add(progress->problem, why);
    return REPLY_FAILED;
}

/* A failure shows in what the process says next. */
static void answer_query(const struct progress *progress, int connection,
                         const struct buffer *query)
{
    AUTO_BUFFER struct buffer reply = {0};
    progress->listener->answer_query(progress->listener->argument, query, &reply);
    if (!reply.length ||
        records_send(connection, DUMP_RECORD_DATA, reply.bytes, reply.length, progress->deadline))
        records_send(connection, DUMP_RECORD_END, "", 0, progress->deadline);
}

static enum reply receive_reply(const struct progress *progress, int connection)
{
    const struct answer_listener *listener = progress->listener;
    struct deadline limit = deadline_poll_timeout(progress->deadline) < 0
                                ? DEADLINE_NEVER
                                : deadline_after(progress->deadline.at_ns, ANSWER_GRACE_MS);
    bool has_begun = false;
    bool takes_query = progress->request->offers_layouts;
    AUTO_BUFFER struct buffer query = {0};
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
        if (*record == DUMP_RECORD_PROGRESS && listener->show_progress && !has_begun)
            listener->show_progress(listener->argument, record + 1);
        if (*record == DUMP_RECORD_QUERY && takes_query) {
            if (query.length > QUERY_SIZE_MAX)
                return fail(progress, "its query about types is too large");
            buffer_append(&query, record + 1, (size_t)size - 1);
            takes_query = size > 1;
            if (!takes_query)
                answer_query(progress, connection, &query);
        }
        if (*record != DUMP_RECORD_DATA)
            continue;
        has_begun = true;
        const char *problem = listener->receive(listener->argument, record + 1, (size_t)size - 1);
        if (problem)
            return fail(progress, problem);
    }
    return fail(progress, "its answer did not come before the deadline");
}

static enum request_outcome ask(struct progress *progress)
{
    for (int hang_ups = 0; hang_ups < HANG_UPS_MAX && progress->tries < HEAP_TRIES_MAX;) {
        AUTO_CLOSE int connection = reach(progress);
        if (connection < 0)
            return REQUEST_UNHEARD;
        progress->was_answered = true;
        send_request(progress, connection);
        enum reply reply = receive_reply(progress, connection);
        /* Until then, the backtracer's memory is not free for us or for another. */
        if (!deadline_wait(deadline_after(monotonic_ns(), HANG_UP_PATIENCE_MS), connection, 0)) {
            close(take_fd(&connection));
            poll(NULL, 0, FIRST_PAUSE_MS);
        }
        if (reply == REPLY_WHOLE || reply == REPLY_FAILED)
            return reply == REPLY_WHOLE ? REQUEST_ANSWERED : REQUEST_FAILED;
        progress->was_busy = reply == REPLY_BUSY;
        hang_ups += reply == REPLY_HUNG_UP;
        progress->tries += reply == REPLY_AGAIN;
        poll(NULL, 0, deadline_poll_timeout(next_pause(progress)));
    }
    buffer_add(progress->problem,
               "its backtracer keeps ending early, killed or cut off by an exec");
    return REQUEST_FAILED;
}

/* A signal with no nonce. The hook has no other moment at which to reap its child. */
static void ask_to_reap(struct progress *progress)
{
    AUTO_BUFFER struct buffer ignored = {0};
    struct request_channel channel = {0};
    for (int round = 0; round < REAP_ROUNDS_MAX && channel.recipient.tid != progress->pid;
         round++) {
        poll(NULL, 0, EXIT_PAUSE_MS);
        if (request_channel_is_pending(&channel))
            continue;
        /* A thread that exits takes its pending signals with it. */
        if (request_channel_was_taken(&channel))
            return;
        progress->presence = presence_of(progress->pid, &progress->tasks, &ignored);
        if (progress->presence == PRESENCE_NONE ||
            !request_is_safe(&progress->tasks, progress->request->is_kin, &ignored))
            return;
        send_signal(progress, &channel, false);
    }
}

enum request_outcome request_ask(pid_t pid, const struct dump_request *request,
                                 const struct answer_listener *listener, struct deadline deadline,
                                 struct buffer *problem)
{
    struct progress progress = {pid,      request, listener,
                                deadline, problem, .pause_ms = FIRST_PAUSE_MS};
    enum request_outcome outcome = ask(&progress);
    if (progress.was_answered)
        ask_to_reap(&progress);
    tasks_deinit(&progress.tasks);
    return outcome;
}
