/* inquest_dump(): a live report, to a descriptor of the caller's. */
#include "runtime-hook/api/inquest.h"
#include "runtime-hook/signals/live.h"
#include "runtime-hook/sys/sys.h"

int inquest_dump(pid_t tid, int fd)
{
    if (!sys_fd_is_writable(fd))
        return sys_fail(EBADF);
    if (tid < 0 || (tid && sys_thread_is_gone(tid)))
        return sys_fail(ESRCH);
    return live_report_to(fd, WIRE_KIND_DUMP, tid, NULL, 0);
}
