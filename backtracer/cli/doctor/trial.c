#include "backtracer/cli/doctor/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/deadline.h"
#include "backtracer/base/json/tree.h"
#include "backtracer/cli/preload.h"
#include "backtracer/report/json/report_json.h"

enum {
    OUTPUT_MAX = 4 << 20,
    PATIENCE_MS = 10000 /* beyond the deadline */
};

/* The options that would send the report elsewhere, or leave out what we look for in it. */
static const char overrides[] = "enable=yes,output-to=stderr,format=json,threads=all,"
                                "images=mentioned,limit=none,json-to=none,summary-to=none,"
                                "core-to=none,minidump-to=none,keep=all,interactive=no";

/* The only code that knows which program the child is, and how the hook gets into it. */
static _Noreturn void exec_child(const struct trial *trial, void *options)
{
    const char *child = installed_path("libexec/inquest/inquest-trial");
    const char *musl_child = installed_path("libexec/inquest/inquest-trial-musl");
    const char *number = alloc_format("%d", trial->signal);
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

static void collect(struct trial *trial, pid_t child, int fd)
{
    int64_t deadline_ms = trial->options->deadline_ms;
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
    trial->damage = json_parse(start, &trial->tree);
    if (!trial->damage)
        trial->damage = report_read(&trial->report, trial->tree);
    buffer_truncate(&trial->output, (size_t)(start - trial->output.bytes));
}

static void run_child(struct trial *trial, void (*body)(const struct trial *trial, void *argument),
                      void *argument)
{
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
        body(trial, argument);
    }
    trial->start_error = child < 0 ? errno : 0;
    close(ends[1]);
    if (child > 0)
        collect(trial, child, reading_end);
}

void trial_run(struct trial *trial, const struct flags *flags, const char *more_options, int signal)
{
    *trial = (struct trial){&flags->options, signal};
    AUTO_FREE char *options =
        alloc_format("%s,%s,%s", buffer_text(&flags->text), overrides, more_options);
    run_child(trial, exec_child, options);
    extract_report(trial);
}

/* In memory that the rehearsal's processes share with us. */
struct launch {
    const char *path;
    int error;
    int status;
};

static void *stand_by(void *nothing)
{
    pause();
    return nothing;
}

static int exec_backtracer(void *argument)
{
    struct launch *launch = argument;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execle(launch->path, "inquest-backtracer", "--version", NULL, (char *[]){NULL});
    launch->error = errno;
    _exit(EXIT_FAILURE);
}

static _Noreturn void rehearse(const struct trial *trial, void *argument)
{
    (void)trial;
    struct launch *launch = argument;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    prctl(PR_SET_DUMPABLE, 0);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    launch->error = pthread_create(&(pthread_t){0}, NULL, stand_by, NULL);
    if (launch->error)
        _exit(EXIT_FAILURE);

    static const int raised[] = {RLIMIT_NPROC, RLIMIT_AS, RLIMIT_DATA};
    for (size_t i = 0; i < COUNT_OF(raised); i++) {
        struct rlimit limit;
        if (getrlimit(raised[i], &limit) == 0)
            setrlimit(raised[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
    }
    static alignas(16) char stack[64 << 10];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, (int[2]){0}) != 0 ||
        clone(exec_backtracer, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, launch) < 0)
        launch->error = errno;
    else
        wait(&launch->status);
    _exit(EXIT_SUCCESS);
}

void trial_rehearse_launch(struct trial *trial, const struct options *options)
{
    *trial = (struct trial){options};
    AUTO_FREE char *installed = installed_path("libexec/inquest/inquest-backtracer");
    struct launch *launch =
        mmap(NULL, sizeof *launch, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    alloc_check(launch == MAP_FAILED ? NULL : launch);
    launch->path = *options->backtracer ? options->backtracer : installed;
    run_child(trial, rehearse, launch);
    if (!trial->start_error && WIFEXITED(trial->status)) {
        trial->start_error = launch->error;
        trial->status = launch->status;
    }
    munmap(launch, sizeof *launch);
}

void trial_deinit(struct trial *trial)
{
    report_deinit(&trial->report);
    json_tree_free(trial->tree);
    buffer_deinit(&trial->output);
}
