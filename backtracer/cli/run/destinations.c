#include "backtracer/cli/run/destinations.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "backtracer/base/alloc.h"
#include "backtracer/output/destinations/delivery.h"
#include "backtracer/output/destinations/format.h"
#include "protocol/option_parser.h"

enum {
    /* Containers that share a directory can have the same pid in the same millisecond. */
    NAME_ATTEMPTS = 100,
    /* A finished report is worth waiting for a slow reader. */
    OUTPUT_GRACE_MS = 600
};

struct destinations {
    struct delivery delivery;
    const struct target *target;
};

static int open_path(const char *path, int flags)
{
    int fd = open(path, flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0600);
    return fd < 0 ? -errno : fd;
}

/* Under the name that the hook would give it, which `keep` goes by. */
static int create_in_directory(const char *directory, const char *extension,
                               const struct target *target)
{
    char moment[32];
    time_t seconds = target->event.realtime_ns / NS_PER_SECOND;
    int ms = (int)(target->event.realtime_ns % NS_PER_SECOND / NS_PER_MS);
    strftime(moment, sizeof moment, "%Y%m%dT%H%M%S", gmtime_r(&seconds, &(struct tm){0}));
    int fd = -EEXIST;
    for (int attempt = 0; fd == -EEXIST && attempt < NAME_ATTEMPTS; attempt++) {
        AUTO_FREE char *path = alloc_format("%s/inquest-%s.%03dZ-%d%.0d.%s", directory, moment, ms,
                                            target->pid, -attempt, extension);
        fd = open_path(path, O_WRONLY | O_APPEND | O_CREAT | O_EXCL);
    }
    return fd;
}

static int open_destination(const char *destination, const char *extension,
                            const struct target *target)
{
    int stream = option_stream(destination);
    if (stream >= 0) {
        int copy = fcntl(stream, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        return copy < 0 ? -errno : copy;
    }
    int fd = open_path(destination, O_WRONLY | O_APPEND | O_CREAT);
    return fd == -EISDIR ? create_in_directory(destination, extension, target) : fd;
}

static bool is_same_file(int fd, int other)
{
    struct stat first, second;
    return fstat(fd, &first) == 0 && fstat(other, &second) == 0 && first.st_ino == second.st_ino &&
           first.st_dev == second.st_dev;
}

static int open_summary(const struct destinations *all)
{
    int fd = open_destination(all->delivery.options->summary_to, formats[FORMAT_TEXT].extension,
                              all->target);
    /* A path such as /dev/stderr may lead to a log, which is not ours to empty. */
    if (fd < 0 || is_same_file(fd, STDOUT_FILENO) || is_same_file(fd, STDERR_FILENO) ||
        is_same_file(fd, all->delivery.output))
        return fd;
    flock(fd, LOCK_EX | LOCK_NB);
    if (ftruncate(fd, 0) == 0 || errno == EINVAL)
        return fd;
    int error = errno;
    close(fd);
    return -error;
}

static int open_sink(void *owner, enum sink sink)
{
    const struct destinations *all = owner;
    const struct options *options = all->delivery.options;
    switch (sink) {
    case SINK_JSON:
        return open_destination(options->json_to, formats[FORMAT_JSON].extension, all->target);
    case SINK_SUMMARY:
        return open_summary(all);
    case SINK_OUTPUT_DIRECTORY:
        return open_path(options->output_to, O_RDONLY | O_DIRECTORY);
    case SINK_JSON_DIRECTORY:
        return open_path(options->json_to, O_RDONLY | O_DIRECTORY);
    default:
        return -ENOENT;
    }
}

static void init(struct destinations *all, struct pipeline *pipeline, int output)
{
    int64_t started_ns = pipeline->target->event.monotonic_ns;
    int64_t allowed_ms = pipeline->options.deadline_ms;
    /* A termination log is for the end of the process. */
    bool is_crash = pipeline->report.kind == REPORT_CRASH;
    all->target = pipeline->target;
    all->delivery = (struct delivery){
        .report = &pipeline->report,
        .options = &pipeline->options,
        .output = output,
        .started_ns = started_ns,
        .deadline = allowed_ms < 0 ? DEADLINE_NEVER
                                   : deadline_after(started_ns, allowed_ms + OUTPUT_GRACE_MS),
        .sinks = ((1U << SINK_COUNT) - 1) & ~(is_crash ? 0 : 1U << SINK_SUMMARY),
        .open_sink = open_sink,
        .owner = all,
    };
    delivery_init(&all->delivery);
}

void destinations_prepare(struct pipeline *pipeline)
{
    struct destinations all;
    init(&all, pipeline, option_stream(pipeline->options.output_to));
    pipeline->needs = delivery_needs(&all.delivery);
    pipeline->deadline =
        deadline_after(pipeline->target->event.monotonic_ns, pipeline->options.deadline_ms);
}

bool destinations_deliver(struct pipeline *pipeline)
{
    const struct options *options = &pipeline->options;
    struct report *report = &pipeline->report;
    AUTO_CLOSE int output =
        open_destination(options->output_to, formats[options->format].extension, pipeline->target);
    if (output < 0)
        notes_add(&report->notes, NOTE_OUTPUT_FAILED, "cannot write to %s: %s", options->output_to,
                  strerror(-output));
    struct destinations all;
    init(&all, pipeline, output < 0 ? STDERR_FILENO : output);
    all.delivery.output_failed = output < 0;
    all.delivery.view.has_unlisted_threads =
        report->kind == REPORT_CRASH && pipeline->snapshot.threads.count > report->thread_count;
    delivery_begin(&all.delivery);
    bool is_rendered = delivery_finish(&all.delivery);
    delivery_deinit(&all.delivery);
    return is_rendered;
}
