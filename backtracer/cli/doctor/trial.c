#include "backtracer/cli/doctor/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/deadline.h"
#include "backtracer/base/json/tree.h"
#include "backtracer/cli/run/preload.h"

enum {
    OUTPUT_MAX = 4 << 20,
    PATIENCE_MS = 10000 /* beyond the deadline */
};

/* The options that would send the report elsewhere, or leave out what we look for in it. */
static const char overrides[] = "enable=yes,output-to=stderr,format=json,threads=all,"
                                "images=mentioned,limit=none,json-to=none,summary-to=none,"
                                "keep=all,interactive=no";

/* The only code that knows which program the child is, and how the hook gets into it. */
static _Noreturn void exec_child(const char *options, int signal)
{
    const char *child = installed_path("libexec/inquest/inquest-trial");
    const char *musl_child = installed_path("libexec/inquest/inquest-trial-musl");
    const char *number = alloc_format("%d", signal);
    if (preload_hook(options, false)) {
        execl(child, child, number, NULL);
        int error = errno;
        /* The bundle has a second child, for an image without glibc's dynamic linker. */
        if (error == ENOENT && access(musl_child, X_OK) == 0 && preload_hook(options, true))
            execl(musl_child, musl_child, number, NULL);
        complain("cannot execute %s: %s", child, strerror(error));
    }
    _exit(EXIT_FAILURE);
}

static void collect(struct trial *trial, pid_t child, int fd, int64_t deadline_ms)
{
    struct deadline deadline = deadline_after(monotonic_ns(), MAX(deadline_ms, 0) + PATIENCE_MS);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    int error = EAGAIN;
    while (error == EAGAIN && deadline_wait(deadline, fd, POLLIN))
        error = buffer_read(&trial->output, fd, OUTPUT_MAX);
    trial->timed_out = error == EAGAIN;
    if (error)
        kill(child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child, &trial->status, 0));
}

static void extract_report(struct trial *trial)
{
    char *start = trial->output.bytes ? strstr(trial->output.bytes, "{\"inquest\":") : NULL;
    if (!start)
        return;
    *strchrnul(start, '\n') = '\0';
    trial->report = json_tree_parse(start);
    buffer_truncate(&trial->output, (size_t)(start - trial->output.bytes));
}

void trial_run(struct trial *trial, const struct flags *flags, const char *more_options, int signal)
{
    *trial = (struct trial){.signal = signal};
    AUTO_FREE char *options =
        alloc_format("%s,%s,%s", buffer_text(&flags->text), overrides, more_options);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        trial->start_error = errno;
        return;
    }
    AUTO_CLOSE int reading_end = ends[0];
    /* Were it inherited ignored, the kernel would discard the child's status. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(ends[1], STDERR_FILENO);
        fcntl(STDERR_FILENO, F_SETFD,
              0); /* dup2() does nothing if the pipe already has that number */
        exec_child(options, signal);
    }
    trial->start_error = child < 0 ? errno : 0;
    close(ends[1]);
    if (child < 0)
        return;
    collect(trial, child, reading_end, flags->options.deadline_ms);
    extract_report(trial);
}

void trial_deinit(struct trial *trial)
{
    json_tree_free(trial->report);
    buffer_deinit(&trial->output);
}
