#include "backtracer/symbols/pool/worker.h"

#include <bsd/unistd.h>
#include <errno.h>
#include <fcntl.h>

#include "backtracer/base/expendable.h"
#include "backtracer/symbols/bytes/worker_memory.h"
#include "backtracer/symbols/child.h"

/* What a dying library prints must not land in the report. What a sanitizer prints must be seen. */
#ifdef __SANITIZE_ADDRESS__
#define FIRST_UNWANTED_FD (STDERR_FILENO + 1)
#else
#define FIRST_UNWANTED_FD STDERR_FILENO
#endif

enum {
    IMAGE_FD = 0,
    RESULTS_FD = 1,
    RECEIVE_LIMIT = 1 << 20 /* at a time, so that the deadline is looked at in between */
};

/* Leaves the image and the results as the only descriptors. Either may start out as 0 or 1. */
static void keep_only_own_fds(struct image_lookup *lookup, int writing_end)
{
    if (writing_end == IMAGE_FD)
        writing_end = fcntl(writing_end, F_DUPFD, RESULTS_FD + 1);
    if (lookup->image.fd >= 0)
        lookup->image.fd = dup2(lookup->image.fd, IMAGE_FD);
    else
        close(IMAGE_FD);
    lookup->results = (struct results){.fd = dup2(writing_end, RESULTS_FD)};
    if (lookup->results.fd < 0)
        _exit(1);
    closefrom(FIRST_UNWANTED_FD);
}

static _Noreturn void run_child(struct image_lookup lookup, int fd, uint64_t memory)
{
    keep_only_own_fds(&lookup, fd);
    become_expendable();
    worker_memory_limit(memory);
    image_lookup_run(&lookup);
    _exit(0);
}

int worker_start(struct worker *worker, const struct image_lookup *lookup, uint64_t memory)
{
    int fd;
    pid_t pid = child_fork(&fd);
    if (pid < 0)
        return errno;
    if (pid == 0)
        run_child(*lookup, fd, memory);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    *worker = (struct worker){.pid = pid, .results.fd = fd};
    return 0;
}

void worker_stop(struct worker *worker)
{
    if (!worker->pid)
        return;
    child_stop(worker->pid);
    close(worker->results.fd);
    buffer_deinit(&worker->results.bytes);
    *worker = (struct worker){0};
}

void worker_receive(struct worker *worker, struct results_recipient *recipient)
{
    int error = buffer_read(&worker->results.bytes, worker->results.fd, RECEIVE_LIMIT);
    results_apply(&worker->results, recipient);
    if (error != EAGAIN && error != EFBIG && recipient->progress <= PROGRESS_NAMED)
        recipient->progress = PROGRESS_CRASHED;
}
