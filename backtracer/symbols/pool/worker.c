#include "backtracer/symbols/pool/worker.h"

#include <bsd/unistd.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "backtracer/base/expendable.h"
#include "backtracer/base/guard.h"
#include "backtracer/symbols/bytes/memory_budget.h"

/* What a dying library prints must not land in the report. What a sanitizer prints must be seen. */
#ifdef __SANITIZE_ADDRESS__
#define FIRST_UNWANTED_FD (STDERR_FILENO + 1)
#else
#define FIRST_UNWANTED_FD STDERR_FILENO
#endif

enum {
    IMAGE_FD = 0,
    ANSWER_FD = 1,
    RECEIVE_LIMIT = 1 << 20 /* at a time, so that the deadline is looked at in between */
};

/* Leaves the image and the answer as the only descriptors. Either may start out as 0 or 1. */
static void keep_only_own_fds(struct image_lookup *lookup, int reading_end, int writing_end)
{
    close(reading_end); /* makes room, should the table be full */
    if (writing_end == IMAGE_FD)
        writing_end = fcntl(writing_end, F_DUPFD, ANSWER_FD + 1);
    if (lookup->image.fd >= 0)
        lookup->image.fd = dup2(lookup->image.fd, IMAGE_FD);
    else
        close(IMAGE_FD);
    lookup->answer = (struct answer){.fd = dup2(writing_end, ANSWER_FD)};
    if (lookup->answer.fd < 0)
        _exit(1);
    closefrom(FIRST_UNWANTED_FD);
}

static _Noreturn void run_child(struct image_lookup lookup, const int ends[2], uint64_t memory,
                                pid_t parent)
{
    guard_forget_all();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(1);
    keep_only_own_fds(&lookup, ends[0], ends[1]);
    become_expendable();
    memory_budget_set(memory);
    image_lookup_run(&lookup);
    _exit(0);
}

int worker_start(struct worker *worker, const struct image_lookup *lookup, uint64_t memory)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return errno;
    AUTO_CLOSE int reading_end = ends[0];
    AUTO_CLOSE __attribute__((unused)) int writing_end = ends[1];
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid < 0)
        return errno;
    if (pid == 0)
        run_child(*lookup, ends, memory, parent);
    fcntl(reading_end, F_SETFL, O_NONBLOCK);
    *worker = (struct worker){.pid = pid, .answer.fd = take_fd(&reading_end)};
    return 0;
}

void worker_stop(struct worker *worker)
{
    if (!worker->pid)
        return;
    /* Where SIGCHLD is ignored, a worker that has ended is gone, and its pid may be another's. */
    if (waitpid(worker->pid, NULL, WNOHANG) == 0) {
        kill(worker->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(worker->pid, NULL, 0));
    }
    close(worker->answer.fd);
    buffer_deinit(&worker->answer.bytes);
    *worker = (struct worker){0};
}

void worker_receive(struct worker *worker, struct answer_recipient *recipient)
{
    int error = buffer_read(&worker->answer.bytes, worker->answer.fd, RECEIVE_LIMIT);
    answer_apply(&worker->answer, recipient);
    if (error != EAGAIN && error != EFBIG && recipient->progress <= PROGRESS_NAMED)
        recipient->progress = PROGRESS_CRASHED;
}
