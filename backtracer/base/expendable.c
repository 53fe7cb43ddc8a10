#include "backtracer/base/expendable.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/prctl.h>

#include "backtracer/base/macros.h"

void become_expendable(void)
{
    static bool has_score; /* a fork inherits both */
    /* In this order: the file is root's once we are not dumpable. */
    AUTO_CLOSE int fd = has_score ? -1 : open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        has_score = write(fd, "1000", 4) == 4;
    prctl(PR_SET_DUMPABLE, 0);
}
