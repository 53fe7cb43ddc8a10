#include "backtracer/cli/run/destinations.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "backtracer/base/alloc.h"
#include "backtracer/output/destinations/delivery.h"
#include "backtracer/output/destinations/format.h"
#include "backtracer/output/destinations/retention.h"
#include "backtracer/target/core_facts.h"
#include "protocol/option_parser.h"

enum {
    /* A finished report is worth waiting for a slow reader. */
    OUTPUT_GRACE_MS = 600
};

struct destinations {
    struct delivery delivery;
    struct target *target;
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
    int fd = -EEXIST;
    for (int attempt = 0; fd == -EEXIST && attempt < RETENTION_NAME_ATTEMPTS; attempt++) {
        AUTO_FREE char *name = retention_name(target, attempt, extension);
        AUTO_FREE char *path = alloc_format("%s/%s", directory, name);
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

/* We may have kept our way into a process that has since closed itself to its user. */
static int open_for_core(const struct destinations *all, const char *directory)
{
    return core_facts_is_dumpable(all->target) ? open_path(directory, O_WRONLY | O_TMPFILE)
                                               : -SINK_NOT_DUMPABLE;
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
    case SINK_CORE_DIRECTORY:
        return open_path(options->core_to, O_RDONLY | O_DIRECTORY);
    case SINK_MINIDUMP_DIRECTORY:
        return open_path(options->minidump_to, O_RDONLY | O_DIRECTORY);
    case SINK_CORE:
        return open_for_core(all, options->core_to);
    case SINK_MINIDUMP:
        return open_for_core(all, options->minidump_to);
    default:
        return -ENOENT;
    }
}

static void init(struct destinations *all, struct pipeline *pipeline, int output)
{
    int64_t started_ns = pipeline->target->event.monotonic_ns;
    int64_t allowed_ms = pipeline->options.deadline_ms;
    unsigned sinks = pipeline->report.kind == REPORT_CRASH ? CRASH_SINKS : LIVE_SINKS;
    /* A killed process must give its memory back at once. The kernel writes no core of one either.
     */
    if (pipeline->target->event.signal.number == SIGKILL)
        sinks &= ~(1U << SINK_CORE | 1U << SINK_MINIDUMP);
    all->target = pipeline->target;
    all->delivery = (struct delivery){
        .report = &pipeline->report,
        .options = &pipeline->options,
        .output = output,
        .started_ns = started_ns,
        .deadline = allowed_ms < 0 ? DEADLINE_NEVER
                                   : deadline_after(started_ns, allowed_ms + OUTPUT_GRACE_MS),
        .sinks = sinks,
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
    delivery_write_memory_files(&all.delivery, &pipeline->snapshot, pipeline->memory,
                                pipeline->deadline);
    delivery_deinit(&all.delivery);
    return is_rendered;
}
