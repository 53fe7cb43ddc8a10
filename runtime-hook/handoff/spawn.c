#include "runtime-hook/handoff/spawn.h"

#include <sys/wait.h>

#include "runtime-hook/sys/sys.h"

#define KILL_TIMEOUT MILLISECONDS(100)

/* The status is unknown where the program ignores SIGCHLD, and the kernel reaps for us. */
static int reap(long child, int64_t until)
{
    int status = STATUS_UNKNOWN;
    while (SYS(wait4, child, &status, __WALL) == -EINTR) {
        if (sys_now() >= until)
            SYS(kill, child, SIGKILL);
        if (sys_now() - KILL_TIMEOUT >= until)
            break;
    }
    return status;
}

bool spawn_backtracer(struct report *report, long clone_error, char reason[REASON_MAX])
{
    struct launch launch;
    bool reported = false;
    int status = STATUS_UNKNOWN;
    if (launch_init(&launch, report, clone_error)) {
        long child = launch_start(&launch);
        reported = launch_serve(&launch, report, child >= 0);
        if (child >= 0)
            status = reap(child, report->give_up_at);
    }
    if (!reported)
        launch_explain(&launch, status, reason);
    return reported;
}
