#include "backtracer/output/destinations/delivery.h"

#include <errno.h>
#include <string.h>

#include "backtracer/output/destinations/format.h"
#include "backtracer/output/destinations/output.h"
#include "backtracer/output/destinations/retention.h"
#include "backtracer/output/destinations/summary.h"
#include "protocol/option_parser.h"

/* So that a stalled reader leaves time for the rest: the share of what is left that each gets. */
enum {
    OPENING_PERCENT = 10,
    SINK_PERCENT = 30
};

struct rendering {
    renderer *part;
    struct view *view;
    struct buffer *into;
};

static void run_renderer(void *argument)
{
    const struct rendering *rendering = argument;
    rendering->part(rendering->view, rendering->into);
}

/* A part that fails is tried again with less in it. No half of a part is ever written. */
static bool render(struct delivery *delivery, struct rendering rendering)
{
    size_t start = rendering.into->length;
    delivery->report->elapsed_ms = (monotonic_ns() - delivery->started_ns) / NS_PER_MS;
    for (int attempt = 0; attempt < 2; attempt++) {
        if (notes_attempt(&delivery->report->notes, "rendering the report", run_renderer,
                          &rendering))
            return true;
        buffer_truncate(rendering.into, start);
        rendering.view->options.threads = THREADS_CRASHED;
    }
    return false;
}

static bool render_main(struct delivery *delivery, renderer *part)
{
    return render(delivery, (struct rendering){part, &delivery->view, &delivery->rendered});
}

/* No path leads to a socket, so it is stdout, or stderr by choice or for want of the path. */
static struct output_proxy proxy_for(const struct delivery *delivery, const char *destination)
{
    int stream = option_stream(destination) == STDOUT_FILENO ? STDOUT_FILENO : STDERR_FILENO;
    return (struct output_proxy){delivery->write_to_socket, delivery->owner, stream};
}

void delivery_flush(struct delivery *delivery, struct deadline deadline)
{
    if (!delivery->error || delivery->error == ETIMEDOUT)
        delivery->error = output_write_by(
            proxy_for(delivery, delivery->output_failed ? "" : delivery->options->output_to),
            delivery->output, &delivery->rendered, &delivery->written, deadline);
}

static void note_failure(struct delivery *delivery, const char *destination, int error)
{
    notes_add(&delivery->report->notes, NOTE_OUTPUT_FAILED, "cannot write to %s: %s", destination,
              strerror(error));
}

static bool uses(const struct delivery *delivery, enum sink sink, const char *destination)
{
    return *destination && (delivery->sinks & 1U << sink);
}

static void prune(struct delivery *delivery, enum sink sink, const char *destination,
                  int written_file, enum option_format format)
{
    if (!uses(delivery, sink, destination) || delivery->options->keep == OPTION_UNLIMITED ||
        option_stream(destination) >= 0)
        return;
    AUTO_CLOSE int directory = delivery->open_sink(delivery->owner, sink);
    int error = directory < 0 ? -directory
                              : retention_prune(directory, written_file, formats[format].extension,
                                                (size_t)delivery->options->keep);
    if (error && error != ENOTDIR)
        notes_add(&delivery->report->notes, NOTE_KEEP_FAILED,
                  "cannot remove old reports from %s: %s", destination, strerror(error));
}

static void prune_output(void *argument)
{
    struct delivery *delivery = argument;
    prune(delivery, SINK_OUTPUT_DIRECTORY, delivery->options->output_to, delivery->output,
          (enum option_format)delivery->options->format);
}

/* The sink is opened last: once the hook has handed it over, it writes no stand-in there. */
static void send_to_sink(struct delivery *delivery, enum sink sink, const char *destination,
                         struct view view, renderer *whole)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!uses(delivery, sink, destination) ||
        !render(delivery, (struct rendering){whole, &view, &text}))
        return;
    AUTO_CLOSE int fd = delivery->open_sink(delivery->owner, sink);
    struct deadline deadline = deadline_share(delivery->deadline, SINK_PERCENT);
    int error = fd < 0 ? -fd
                       : output_write_by(proxy_for(delivery, destination), fd, &text, &(size_t){0},
                                         deadline);
    if (error)
        note_failure(delivery, destination, error);
    if (fd >= 0 && sink == SINK_JSON)
        prune(delivery, SINK_JSON_DIRECTORY, destination, fd, FORMAT_JSON);
}

struct view delivery_full_view(const struct delivery *delivery, enum option_format format)
{
    struct options options = *delivery->options;
    options.preset = PRESET_FULL;
    return view_for(delivery->report, &options, format, -1);
}

static void send_summary(void *argument)
{
    struct delivery *delivery = argument;
    send_to_sink(delivery, SINK_SUMMARY, delivery->options->summary_to,
                 delivery_full_view(delivery, FORMAT_TEXT), summary_render);
}

static void send_json(void *argument)
{
    struct delivery *delivery = argument;
    send_to_sink(delivery, SINK_JSON, delivery->options->json_to,
                 delivery_full_view(delivery, FORMAT_JSON), formats[FORMAT_JSON].whole);
}

/* From its start, and rendered anew: it has gained a note, and stderr may be a terminal. */
static void send_to_stderr(void *argument)
{
    struct delivery *delivery = argument;
    note_failure(delivery, delivery->options->output_to, delivery->error);
    delivery->output = STDERR_FILENO;
    delivery->error = 0;
    delivery->written = 0;
    buffer_truncate(&delivery->rendered, 0);
    bool has_unlisted_threads = delivery->view.has_unlisted_threads;
    delivery_init(delivery);
    delivery->view.has_unlisted_threads = has_unlisted_threads;
    if (render_main(delivery, formats[delivery->options->format].whole))
        delivery_flush(delivery, delivery->deadline);
}

void delivery_init(struct delivery *delivery)
{
    delivery->view = view_for(delivery->report, delivery->options,
                              (enum option_format)delivery->options->format, delivery->output);
}

void delivery_deinit(struct delivery *delivery)
{
    buffer_deinit(&delivery->rendered);
    for (size_t i = 0; i < MEMORY_FILE_COUNT; i++) {
        if (delivery->open_memory_files & 1U << i)
            whole_file_close(&delivery->memory_files[i]);
    }
}

struct options delivery_needs(const struct delivery *delivery)
{
    /* What the full preset leaves out, no other shows. */
    struct options needs = uses(delivery, SINK_JSON, delivery->options->json_to)
                               ? delivery_full_view(delivery, FORMAT_JSON).options
                               : delivery->view.options;
    if (delivery_wants_memory_files(delivery))
        needs.threads = THREADS_ALL;
    return needs;
}

void delivery_begin(struct delivery *delivery)
{
    const struct format *format = &formats[delivery->options->format];
    if (!format->opening)
        return;
    if (!delivery->headline_is_out)
        render_main(delivery, format->headline);
    render_main(delivery, format->opening);
    if (delivery->headline_is_out || output_open_report(delivery->output, (struct deadline){0}))
        delivery_flush(delivery, deadline_share(delivery->deadline, OPENING_PERCENT));
}

bool delivery_finish(struct delivery *delivery)
{
    /* These go first, so that the main report can tell of their failures. */
    struct report *report = delivery->report;
    notes_attempt(&report->notes, "writing the summary", send_summary, delivery);
    notes_attempt(&report->notes, "writing the JSON copy", send_json, delivery);
    notes_attempt(&report->notes, "removing old reports", prune_output, delivery);
    notes_attempt(&report->notes, "opening a core's file", delivery_open_memory_files, delivery);

    const struct format *format = &formats[delivery->options->format];
    if (!render_main(delivery, format->rest))
        return false;
    if (format->opening && !delivery->headline_is_out)
        output_open_report(delivery->output, delivery->deadline);
    delivery_flush(delivery, delivery->deadline);
    if (format->opening)
        output_close_report(delivery->output);
    if (delivery->error && !delivery->has_no_stderr &&
        option_stream(delivery->options->output_to) != STDERR_FILENO)
        notes_attempt(&report->notes, "writing to stderr", send_to_stderr, delivery);
    return true;
}
