#include "backtracer/target/proc/sleep_clock.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>

#include "backtracer/base/deadline.h"
#include "backtracer/target/proc/own_filter.h"

enum {
    FIELDS_FROM_NAME_TO_CPU = 37 /* in `stat` */
};

void sleep_clock_init(struct sleep_clock *clock)
{
    *clock = (struct sleep_clock){
        own_filter_spares((struct trial_call)TRIAL_CALL(sched_setaffinity, -1))};
}

/* Closes the descriptor of a `sched` file. Returns 0 if that does not say. */
static int64_t last_ran_ns(int sched)
{
    AUTO_CLOSE int fd = sched;
    AUTO_BUFFER struct buffer text = {0};
    buffer_read(&text, fd, PIPE_BUF);
    /* A thread's name, which comes first, is too short to hold this. */
    const char *line = strstr(buffer_text(&text), "-\nse.exec_start  ");
    int64_t ms, ns;
    if (!line || sscanf(line, "%*[^:]: %" SCNd64 ".%" SCNd64, &ms, &ns) != 2)
        return 0;
    return ms * NS_PER_MS + ns;
}

static int last_cpu(const struct task *task)
{
    AUTO_BUFFER struct buffer text = {0};
    task_read_file(task, "stat", &text);
    const char *at = strrchr(buffer_text(&text), ')');
    for (int i = 0; at && i < FIELDS_FROM_NAME_TO_CPU; i++)
        at = strchr(at + 1, ' ');
    return at ? (int)strtol(at, NULL, 10) : -1;
}

static struct sleep_clock_reading visit(int cpu)
{
    struct sleep_clock_reading reading = {cpu};
    cpu_set_t home, there;
    CPU_ZERO(&there);
    CPU_SET(cpu, &there);
    if (sched_getaffinity(0, sizeof home, &home) != 0 ||
        sched_setaffinity(0, sizeof there, &there) != 0)
        return reading;
    /* This brings our own entry up to date. */
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &(struct timespec){0});
    reading.scheduler_ns = last_ran_ns(open("/proc/thread-self/sched", O_RDONLY | O_CLOEXEC));
    reading.monotonic_ns = monotonic_ns();
    sched_setaffinity(0, sizeof home, &home);
    return reading;
}

int64_t sleep_clock_since(struct sleep_clock *clock, const struct task *task)
{
    int64_t ran_ns = last_ran_ns(task_open(task, "sched", O_RDONLY));
    int cpu = last_cpu(task);
    if (!clock->may_move || !ran_ns || cpu < 0 || cpu >= CPU_SETSIZE)
        return 0;
    /* Counting forward from an older reading could give too early a time. */
    struct sleep_clock_reading *reading = &clock->readings[cpu % SLEEP_CLOCK_CPUS];
    if (reading->cpu != cpu || reading->scheduler_ns < ran_ns)
        *reading = visit(cpu);
    if (reading->scheduler_ns < ran_ns)
        return 0;
    return reading->monotonic_ns - (reading->scheduler_ns - ran_ns);
}
