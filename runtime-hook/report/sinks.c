#include "runtime-hook/report/sinks.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/messages.h"
#include "runtime-hook/report/output.h"
#include "runtime-hook/state/settings.h"
#include "runtime-hook/sys/files.h"
#include "runtime-hook/sys/sandbox.h"
#include "runtime-hook/sys/sys.h"

/* Where a filter forbids the question, it may be. */
static bool is_same_file(int fd, int other)
{
    struct stat first;
    struct stat second;
    return fd != other && (SYS(fstat, fd, &first) < 0 ||
                           (SYS(fstat, other, &second) == 0 && first.st_ino == second.st_ino &&
                            first.st_dev == second.st_dev));
}

/* A path such as /dev/stderr may lead to a log, which is not ours to empty. */
static void empty_unless_log(const struct report *report, int fd)
{
    if (fd <= STDERR_FILENO || is_same_file(fd, STDOUT_FILENO) || is_same_file(fd, STDERR_FILENO) ||
        is_same_file(fd, report->output))
        return;
    output_lock(fd, report_step_limit(MILLISECONDS(100)));
    SYS(ftruncate, fd, 0);
}

static int open_directory(const char *destination, int flags)
{
    char path[PATH_MAX + 1];
    output_resolve_path(path, sizeof path, destination);
    return files_open(path, flags);
}

int sinks_open(const struct report *report, uint32_t sink)
{
    static const char *const *const destinations[] = {
        [WIRE_SINK_JSON] = &settings.options.json_to,
        [WIRE_SINK_SUMMARY] = &settings.options.summary_to,
        [WIRE_SINK_OUTPUT_DIRECTORY] = &settings.options.output_to,
        [WIRE_SINK_JSON_DIRECTORY] = &settings.options.json_to,
        [WIRE_SINK_CORE_DIRECTORY] = &settings.options.core_to,
        [WIRE_SINK_MINIDUMP_DIRECTORY] = &settings.options.minidump_to,
        [WIRE_SINK_CORE] = &settings.options.core_to,
        [WIRE_SINK_MINIDUMP] = &settings.options.minidump_to,
    };
    if (sink > WIRE_SINK_MINIDUMP)
        return -EINVAL;
    const char *destination = *destinations[sink];
    if (!*destination)
        return -ENOENT;
    bool is_core = sink >= WIRE_SINK_CORE;
    /* Its memory may hold what the user that it now runs as must not see. */
    if (is_core && !sandbox_is_dumpable())
        return -WIRE_NOT_DUMPABLE;
    if (sink >= WIRE_SINK_OUTPUT_DIRECTORY)
        return open_directory(destination, is_core ? O_WRONLY | O_TMPFILE : O_RDONLY | O_DIRECTORY);

    int fd = output_open(destination, sink == WIRE_SINK_JSON, &report->context);
    if (sink == WIRE_SINK_SUMMARY)
        empty_unless_log(report, fd);
    return fd;
}

void sinks_close(int fd)
{
    if (fd > STDERR_FILENO)
        files_close(fd);
}
