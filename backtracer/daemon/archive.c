#include "backtracer/daemon/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "backtracer/base/alloc.h"
#include "backtracer/output/destinations/format.h"
#include "backtracer/output/destinations/output.h"
#include "backtracer/output/destinations/retention.h"
#include "backtracer/report/json/report_json.h"
#include "protocol/option_parser.h"

enum {
    OPEN_FLAGS = O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK
};

/*
 * Named as the hook would, but by our clock: a client's word would let it push the others out of
 * `keep`. The handler's pid tells apart clients that are each PID 1 of their own container.
 */
static int create_in(int directory, const struct report *report)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct tm utc;
    char time[32];
    strftime(time, sizeof time, "%Y%m%dT%H%M%S", gmtime_r(&now.tv_sec, &utc));
    char name[96];
    snprintf(name, sizeof name, "inquest-%s.%03dZ-%u-%d.json", time, (int)(now.tv_nsec / NS_PER_MS),
             (unsigned)report->pid, getpid());
    return openat(directory, name, OPEN_FLAGS | O_EXCL, 0600);
}

const char *archive_obstacle(const struct options *options)
{
    const char *path = options->json_to;
    if (!*path || option_stream(path) >= 0)
        return NULL;
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (!exists && (errno != ENOENT || path[strlen(path) - 1] == '/'))
        return strerror(errno);
    if (options->keep != OPTION_UNLIMITED && !(exists && S_ISDIR(status.st_mode)))
        return "--keep needs a directory there";
    AUTO_FREE char *copy = alloc_string(path);
    return eaccess(exists ? path : dirname(copy), W_OK) == 0 ? NULL : strerror(errno);
}

void archive_report(const struct view *view, const struct options *options,
                    struct deadline deadline)
{
    AUTO_BUFFER struct buffer text = {0};
    json_render(view, &text);

    int stream = option_stream(options->json_to);
    AUTO_CLOSE int directory =
        stream < 0 ? open(options->json_to, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    AUTO_CLOSE int fd = -1;
    if (directory >= 0)
        fd = create_in(directory, view->report);
    else
        fd = stream >= 0 ? dup(stream) : open(options->json_to, OPEN_FLAGS, 0600);
    int error = fd < 0 ? errno : output_write(fd, &text, &(size_t){0}, deadline);
    if (!error && directory >= 0 && options->keep != OPTION_UNLIMITED)
        error =
            retention_prune(directory, fd, formats[FORMAT_JSON].extension, (size_t)options->keep);
    if (error)
        fprintf(stderr, "inquest: cannot keep a copy in %s: %s\n", options->json_to,
                strerror(error));
}
