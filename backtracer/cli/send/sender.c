#include "backtracer/cli/send/sender.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/cli/command.h"
#include "backtracer/cli/send/round.h"

/* Not inotify, which misses what another machine or a sandbox writes to a shared volume. */
enum {
    POLL_MS = 500
};

struct sender {
    const struct send_request *request;
    struct courier courier;
    struct spool spool;
    struct leftovers left; /* after the latest round */
    size_t told;           /* of how many sent reports */
};

enum turn {
    TURN_TAKEN,
    TURN_MISSED, /* another sender has it */
    TURN_NO_ROOM,
    TURN_IMPOSSIBLE
};

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

static enum turn refuse_marks(struct sender *sender, int error)
{
    complain("cannot record in %s what is sent, so nothing more is: %s%s",
             sender->courier.marks.home, strerror(error),
             sender->request->state ? "" : "; --state=DIR keeps that elsewhere");
    return error == ENOSPC || error == EDQUOT ? TURN_NO_ROOM : TURN_IMPOSSIBLE;
}

static bool list_files(struct sender *sender)
{
    int error = spool_refresh(&sender->spool, sender->request->directory);
    if (error)
        complain("cannot read the directory %s: %s", sender->request->directory, strerror(error));
    return !error;
}

/* The listing comes after the lock, or a sweep could take the mark of a report that is newer. */
static enum turn take_turn(struct sender *sender)
{
    struct courier *courier = &sender->courier;
    int error = marks_lock(&courier->marks);
    if (error)
        return error == EAGAIN ? TURN_MISSED : refuse_marks(sender, error);
    int64_t pause_ms = marks_pause_left_ms(&courier->marks);
    if (pause_ms)
        courier->pause_end = deadline_after(monotonic_ns(), pause_ms);
    courier->mark_error = 0;
    bool is_listed = list_files(sender);
    if (is_listed)
        sender->left = round_run(courier, &sender->spool);
    marks_unlock(&courier->marks);
    if (courier->mark_error)
        return refuse_marks(sender, courier->mark_error);
    return is_listed ? TURN_TAKEN : TURN_IMPOSSIBLE;
}

static void tell_sent(struct sender *sender)
{
    size_t count = sender->courier.sent - sender->told;
    printf("sent %zu report%s to %s\n", count, plural(count), sender->courier.tracker->name);
    fflush(stdout);
    sender->told = sender->courier.sent;
}

static void tell_left(const struct sender *sender, enum turn turn)
{
    size_t count = sender->left.unsent + sender->left.unreadable;
    int pause_ms = deadline_poll_timeout(sender->courier.pause_end);
    if (turn == TURN_MISSED)
        complain("another sender is still at work in %s", sender->request->directory);
    else if (count && pause_ms)
        complain("%zu report%s left to send; %s asks for a pause of %d s more", count,
                 plural(count), sender->courier.tracker->name, (pause_ms + 999) / 1000);
    else if (count)
        complain("%zu report%s left to send", count, plural(count));
}

static int follow(struct sender *sender)
{
    struct courier *courier = &sender->courier;
    for (;;) {
        /* The last round starts after the request, so it sees all that was written before. */
        bool is_last = courier->stop.is_requested;
        if (is_last)
            courier->backoff_end = (struct deadline){0};
        enum turn turn = take_turn(sender);
        if (courier->sent > sender->told)
            tell_sent(sender);
        if (turn == TURN_IMPOSSIBLE)
            return EXIT_FAILURE;
        if (is_last || deadline_passed(courier->stop.deadline)) {
            tell_left(sender, turn);
            return EXIT_SUCCESS;
        }
        if (turn == TURN_NO_ROOM)
            courier_back_off(courier);
        if (!courier->stop.is_requested)
            stop_sleep(&courier->stop, turn == TURN_NO_ROOM
                                           ? courier->backoff_end
                                           : deadline_after(monotonic_ns(), POLL_MS));
    }
}

/* False if the run should end instead. */
static bool await_next_turn(struct sender *sender)
{
    struct courier *courier = &sender->courier;
    int64_t now = monotonic_ns();
    int64_t next = MAX(courier->pause_end.at_ns, courier->backoff_end.at_ns);
    if (next <= now)
        next = deadline_after(now, POLL_MS).at_ns;
    courier->wasted_ns += next - now;
    if (courier->is_misconfigured || courier->stop.is_requested ||
        courier->wasted_ns / NS_PER_MS > sender->request->patience_ms)
        return false;
    stop_sleep(&courier->stop, (struct deadline){next});
    return !courier->stop.is_requested;
}

static int drain(struct sender *sender)
{
    enum turn turn;
    do
        turn = take_turn(sender);
    while ((turn == TURN_MISSED || (turn == TURN_TAKEN && sender->left.unsent)) &&
           await_next_turn(sender));
    tell_sent(sender);
    tell_left(sender, turn);
    if (turn != TURN_TAKEN || sender->left.unsent || sender->left.unreadable)
        return EXIT_FAILURE;
    return sender->courier.set_aside ? EXIT_SET_ASIDE : EXIT_SUCCESS;
}

/* Or `output-to` in place of `json-to` would look like a program that never crashes. */
static void warn_of_text_reports(const struct sender *sender)
{
    if (!sender->spool.count && spool_has_text_reports(sender->request->directory))
        complain("warning: %s has only text reports, which cannot be sent; give the program "
                 "json-to=DIR",
                 sender->request->directory);
}

int sender_run(const struct tracker *tracker, const struct send_request *request)
{
    struct sender sender = {request, {tracker, request->options}, .spool.has_changed = true};
    if (!list_files(&sender))
        return EXIT_FAILURE;
    warn_of_text_reports(&sender);
    struct courier *courier = &sender.courier;
    stop_init(&courier->stop);
    http_init(&courier->http, tracker, &courier->stop);
    marks_init(&courier->marks, tracker, request->directory, request->state);
    int status = request->follows ? follow(&sender) : drain(&sender);
    marks_deinit(&courier->marks);
    http_deinit(&courier->http);
    spool_deinit(&sender.spool);
    return status;
}
