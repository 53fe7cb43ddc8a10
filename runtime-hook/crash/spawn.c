#include "runtime-hook/crash/spawn.h"

#include <sys/wait.h>

#include "runtime-hook/crash/files.h"
#include "runtime-hook/crash/server.h"
#include "runtime-hook/crash/sys.h"

#define KILL_PATIENCE MILLISECONDS(100)

/* The status is unknown where the program ignores SIGCHLD, and the kernel reaps for us. */
static int reap(long child, int64_t until)
{
    int status = STATUS_UNKNOWN;
    while (SYS(wait4, child, &status, __WALL, NULL) == -EINTR) {
        if (sys_now() >= until)
            SYS(kill, child, SIGKILL);
        if (sys_now() - KILL_PATIENCE >= until)
            break;
    }
    return status;
}

bool spawn_backtracer(struct incident *incident, long clone_error, struct line *reason)
{
    struct launch launch;
    bool reported = false;
    int status = STATUS_UNKNOWN;
    if (launch_init(&launch, incident, clone_error)) {
        long child = launch_start(&launch);
        files_close(launch.ends[1]);
        reported = child >= 0 && server_run(launch.ends[0], incident) == SERVER_REPORTED;
        files_close(launch.ends[0]);
        if (child >= 0)
            status = reap(child, incident->give_up_at);
    }
    if (!reported)
        launch_explain(&launch, status, reason);
    return reported;
}
