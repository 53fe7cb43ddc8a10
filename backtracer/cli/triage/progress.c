#include "backtracer/cli/triage/progress.h"

#include <stdio.h>

#include "backtracer/base/deadline.h"
#include "backtracer/base/macros.h"
#include "backtracer/base/units.h"

enum {
    INTERVAL_NS = 100 * 1000 * 1000
};

void progress_init(struct progress *progress)
{
    *progress = (struct progress){isatty(STDERR_FILENO)};
}

void progress_show(struct progress *progress, uint64_t done, uint64_t total, size_t reports)
{
    if (!progress->is_watched || monotonic_ns() < progress->next_ns)
        return;
    progress->next_ns = monotonic_ns() + INTERVAL_NS;
    char share[16] = "", line[80];
    if (total)
        snprintf(share, sizeof share, "%d%% of ", (int)(MIN(done, total) * 100 / total));
    int width = snprintf(line, sizeof line, "Reading: %s%s, %zu reports", share,
                         size_text(total ? total : done).text, reports);
    progress->width = MAX(progress->width, width);
    fprintf(stderr, "\r%-*s\r", progress->width, line);
}

void progress_clear(struct progress *progress)
{
    if (progress->width)
        fprintf(stderr, "\r%*s\r", progress->width, "");
    progress->width = 0;
}
