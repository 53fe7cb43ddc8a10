/* inquest_dump(): a live report, to a descriptor of the caller's. */
#include "runtime-hook/api/inquest.h"
#include "runtime-hook/crash/live.h"
#include "runtime-hook/crash/sys.h"

static int dump(pid_t tid, int fd)
{
    if (!sys_fd_is_writable(fd))
        return -EBADF;
    if (tid < 0 || (tid && SYS(tgkill, sys_getpid(), tid, 0) == -ESRCH))
        return -ESRCH;
    return live_report_and_wait(&(struct live_request){
        .kind = WIRE_KIND_DUMP,
        .flags = WIRE_TO_CALLER,
        .output = fd,
        .selected_tid = tid,
    });
}

int inquest_dump(pid_t tid, int fd)
{
    int result = dump(tid, fd);
    if (result < 0)
        errno = -result;
    return result < 0 ? -1 : 0;
}
