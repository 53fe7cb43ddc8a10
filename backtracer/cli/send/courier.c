#include "backtracer/cli/send/courier.h"

#include "backtracer/cli/command.h"
#include "backtracer/output/destinations/format.h"

enum {
    BACKOFF_FIRST_MS = 1000,
    BACKOFF_MAX_MS = 60000,
    SHORT_STACK_FRAMES = 64
};

bool courier_is_ready(struct courier *courier)
{
    return !courier->mark_error && deadline_passed(courier->pause_end) &&
           deadline_passed(courier->backoff_end) && !stop_is_due(&courier->stop);
}

/* With jitter, or a fleet that lost its tracker together would come back together. */
void courier_back_off(struct courier *courier)
{
    unsigned doublings = MIN(courier->failures, 10);
    int64_t longest = MIN(BACKOFF_FIRST_MS << doublings, BACKOFF_MAX_MS);
    int64_t now = monotonic_ns();
    courier->failures++;
    courier->backoff_end = deadline_after(now, longest - now % (longest / 4));
}

static struct buffer render(const struct courier *courier, const struct report *report,
                            const struct options *options)
{
    struct view view = view_for(report, options, courier->tracker->format, -1);
    struct buffer body = {0};
    formats[courier->tracker->format].whole(&view, &body);
    return body;
}

static struct judgement post(struct courier *courier, const struct buffer *body)
{
    CLEANUP(reply_deinit) struct reply reply = http_post(&courier->http, body);
    return reply_judge(&reply, courier->tracker->format, &courier->tracker->secrets);
}

/* A report that is too large gets a second try, with the top of one stack. */
static struct judgement post_report(struct courier *courier, const struct report *report)
{
    AUTO_BUFFER struct buffer whole = render(courier, report, courier->options);
    struct judgement judgement = post(courier, &whole);
    if (judgement.fate != FATE_TOO_LARGE)
        return judgement;
    struct options less = *courier->options;
    less.threads = THREADS_CRASHED;
    if (less.limit == OPTION_UNLIMITED || less.limit > SHORT_STACK_FRAMES)
        less.limit = SHORT_STACK_FRAMES;
    AUTO_BUFFER struct buffer part = render(courier, report, &less);
    if (part.length >= whole.length)
        return judgement;
    judgement_deinit(&judgement);
    judgement = post(courier, &part);
    if (judgement.fate == FATE_ACCEPTED && !judgement.reason.length)
        buffer_add(&judgement.reason, "it was too large, and went with one thread's stack");
    return judgement;
}

static void settle(struct courier *courier, const struct report_identity *id, const char *path,
                   const struct judgement *judgement)
{
    bool is_accepted = judgement->fate == FATE_ACCEPTED;
    courier->mark_error = marks_finish(&courier->marks, id, is_accepted ? MARK_SENT : MARK_REFUSED);
    courier->failures = 0;
    *(is_accepted ? &courier->sent : &courier->set_aside) += 1;
    if (judgement->reason.length)
        complain(is_accepted ? "warning: %s took %s: %s" : "%s refused %s, which is set aside: %s",
                 courier->tracker->name, path, judgement->reason.bytes);
}

enum fate courier_send(struct courier *courier, struct pipeline *pipeline, const char *path)
{
    struct report_identity id = report_identity(&pipeline->report);
    if ((courier->mark_error = marks_begin(&courier->marks, &id)))
        return FATE_MISCONFIGURED;
    stored_reports_add_symbols(&courier->symbols, pipeline);

    int64_t start = monotonic_ns();
    CLEANUP(judgement_deinit) struct judgement judgement = post_report(courier, &pipeline->report);
    if (judgement.pause_ms) {
        courier->pause_end = deadline_after(monotonic_ns(), judgement.pause_ms);
        marks_save_pause(&courier->marks, judgement.pause_ms);
    }
    enum fate fate = judgement.fate;
    courier->is_misconfigured = fate == FATE_MISCONFIGURED;
    if (fate == FATE_ACCEPTED || fate == FATE_REFUSED || fate == FATE_TOO_LARGE) {
        settle(courier, &id, path, &judgement);
        return fate;
    }
    courier->wasted_ns += monotonic_ns() - start;
    if (judgement.pause_ms >= BACKOFF_FIRST_MS)
        buffer_format(&judgement.reason, "; it asks for a pause of %d s",
                      (int)(judgement.pause_ms / 1000));
    else
        courier_back_off(courier);
    complain("cannot send %s to %s: %s", path, courier->tracker->name, judgement.reason.bytes);
    return fate;
}

void courier_set_aside(struct courier *courier, const struct report_identity *id,
                       const char *problem)
{
    if (courier->mark_error || (courier->mark_error = marks_begin(&courier->marks, id)) ||
        (courier->mark_error = marks_finish(&courier->marks, id, MARK_DAMAGED)))
        return;
    complain("%s; it is set aside until the file changes", problem);
    courier->set_aside++;
}
