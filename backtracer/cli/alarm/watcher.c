#include "backtracer/cli/alarm/watcher.h"

#include <bsd/unistd.h>
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "protocol/option_parser.h"

enum {
    FASTEST_BYTES_PER_MS = 2 << 20, /* about what two threads can touch */
    PAUSE_MS_MIN = 5,
    PAUSE_MS_MAX = 500,
    SOUNDED_PAUSE_MS = 50,
    PAUSE_PER_CPU_TIME = 50,
    START_UP_MS = 250, /* for a program that is past the mark before it has begun */
    REARM_PERCENT = 90,
    TREND_MS = 500,
    URGENT_MS = 10000,
};

struct sample {
    int64_t at_ns, used;
};

/* A path may lead through a descriptor, as /dev/fd/3 and a link to /dev/stdout do. */
static bool leads_to(const char *destination, int fd)
{
    struct stat named, held;
    if (option_stream(destination) >= 0)
        return option_stream(destination) == fd;
    return stat(destination, &named) == 0 && fstat(fd, &held) == 0 && named.st_ino == held.st_ino &&
           named.st_dev == held.st_dev;
}

static bool is_needed(const struct options *options, int fd)
{
    return fd == STDERR_FILENO || leads_to(options->output_to, fd) ||
           leads_to(options->json_to, fd);
}

static int last_needed(const struct options *options)
{
    int last = STDERR_FILENO;
    DIR *listing = opendir("/proc/self/fd");
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > last && is_needed(options, fd))
            last = fd;
    }
    if (listing)
        closedir(listing);
    return last;
}

/* A descriptor that we kept would keep a pipe, a lock or a socket from ending. */
static void let_go_of_files(const struct options *options)
{
    int last = last_needed(options);
    closefrom(last + 1);
    for (int fd = 0; fd <= last; fd++) {
        if (!is_needed(options, fd))
            close(fd);
    }
    int filler;
    do
        filler = open("/dev/null", O_RDWR);
    while (filler >= 0 && filler <= STDERR_FILENO);
    close_fd_at(&filler);
    (void)!chdir("/");
}

static void stand_apart(const struct options *options, struct gauge *gauge)
{
    /* A reload by `pkill -f` or `systemctl kill` reaches us too. */
    static const int ignored[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGUSR1,
                                  SIGUSR2, SIGPIPE, SIGXFSZ, SIGTTOU};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    setpgid(0, 0); /* out of the program's job, but not its session, which /dev/tty goes by */
    prctl(PR_SET_NAME, "inquest-alarm");
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* or a program that is PID 1 would get our orphans */
    signal(SIGCHLD, SIG_DFL);
    memory_group_deinit(&gauge->group);
    let_go_of_files(options);
    memory_group_init(&gauge->group);
}

static int64_t cpu_ns(void)
{
    struct timespec spent = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
    return spent.tv_sec * NS_PER_SECOND + spent.tv_nsec;
}

/* The fastest growth would get no more than a quarter of the way from the mark to the limit. */
static int64_t pause_for(const struct memory_use *use)
{
    int64_t beyond = MAX(gauge_ceiling(use) - use->mark, 0) / 4;
    int64_t ms = (use->mark - use->used + beyond) / FASTEST_BYTES_PER_MS;
    return use->mark ? MIN(MAX(ms, PAUSE_MS_MIN), PAUSE_MS_MAX) : PAUSE_MS_MAX;
}

static bool is_urgent(const struct gauge *gauge, struct sample earlier, struct sample now)
{
    double bytes_per_ms =
        (double)(now.used - earlier.used) * NS_PER_MS / (double)(now.at_ns - earlier.at_ns + 1);
    return (double)gauge_headroom(gauge) < bytes_per_ms * URGENT_MS;
}

void watcher_run(const struct options *options, struct gauge *gauge, struct alarm_outlet outlet)
{
    stand_apart(options, gauge);
    struct watched program = {gauge->tree.root, (int)syscall(SYS_pidfd_open, gauge->tree.root, 0)};
    struct memory_use use = gauge_read(gauge);
    struct sample older = {monotonic_ns(), use.used}, old = older;
    bool is_armed = true;
    for (int64_t pause_ms = use.used >= use.mark ? START_UP_MS : pause_for(&use);
         !watched_has_ended(&program, (int)pause_ms);) {
        int64_t began_ns = cpu_ns();
        use = gauge_read(gauge);
        struct sample now = {monotonic_ns(), use.used};
        int64_t cost_ns = cpu_ns() - began_ns;
        if (is_armed && use.mark && use.used >= use.mark) {
            alarm_report(&(struct alarm){options, outlet, gauge, &program, use,
                                         is_urgent(gauge, older, now)});
            is_armed = false;
        }
        is_armed |= use.used < use.mark / 100 * REARM_PERCENT;
        if (now.at_ns - old.at_ns > (int64_t)TREND_MS * NS_PER_MS) {
            older = old;
            old = now;
        }
        while (waitpid(-1, NULL, WNOHANG) > 0)
            continue;
        pause_ms = MAX(is_armed ? pause_for(&use) : SOUNDED_PAUSE_MS,
                       cost_ns * PAUSE_PER_CPU_TIME / NS_PER_MS);
    }
}
