#include "backtracer/base/expendable.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include "backtracer/base/macros.h"

void become_expendable(void)
{
    /* In this order: the file is root's once we are not dumpable. */
    AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        (void)!write(fd, "1000", 4);
    prctl(PR_SET_DUMPABLE, 0);
}
