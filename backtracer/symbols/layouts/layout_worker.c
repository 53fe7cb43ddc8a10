#include "backtracer/symbols/layouts/layout_worker.h"

#include <bsd/unistd.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>

#include "backtracer/base/expendable.h"
#include "backtracer/base/guard.h"
#include "backtracer/symbols/bytes/worker_memory.h"
#include "backtracer/symbols/child.h"
#include "backtracer/symbols/layouts/describe.h"

struct work {
    struct catalogue catalogue;
    struct results results;
};

static void answer(void *argument)
{
    struct work *work = argument;
    catalogue_read(&work->catalogue);
    describe_layouts(&work->catalogue, &work->results.bytes);
    results_flush(&work->results);
}

/* It keeps nobody waiting on a descriptor of its parent's, and a dying library prints nowhere. */
static void close_other_fds(const struct layout_query *query, int results)
{
    int highest = results;
    for (size_t i = 0; i < query->image_count; i++)
        highest = MAX(highest, query->images[i].described.fd);
    closefrom(MAX(highest, STDERR_FILENO) + 1);
    for (int fd = 0; fd <= MAX(highest, STDERR_FILENO); fd++) {
        bool is_kept = fd == results;
#ifdef __SANITIZE_ADDRESS__
        is_kept |= fd == STDERR_FILENO;
#endif
        for (size_t i = 0; i < query->image_count && !is_kept; i++)
            is_kept = fd == query->images[i].described.fd;
        if (!is_kept)
            close(fd);
    }
}

void layout_worker_run(const struct layout_query *query, const struct symbol_settings *settings,
                       struct buffer *stream)
{
    int fd;
    pid_t pid = child_fork(&fd);
    if (pid < 0)
        return;
    if (pid == 0) {
        close_other_fds(query, fd);
        become_expendable();
        worker_memory_limit(settings->memory_budget);
        guard_run(answer, &(struct work){{query, settings}, {fd}});
        _exit(0);
    }
    fcntl(fd, F_SETFL, O_NONBLOCK);
    while (!deadline_passed(settings->deadline) && deadline_wait(settings->deadline, fd, POLLIN) &&
           buffer_read(stream, fd, LAYOUT_STREAM_MAX - stream->length) == EAGAIN)
        continue;
    close(fd);
    child_stop(pid);
}
