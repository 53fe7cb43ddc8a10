/* Whatever a program puts in the place of stderr on purpose is its stderr, and never its data. */
#include <sys/stat.h>
#include <unistd.h>

#include "runtime-hook/state/next.h"
#include "runtime-hook/state/settings.h"
#include "runtime-hook/sys/sys.h"
#include "runtime-hook/sys/vfork.h"

/* A dup2 onto itself only asks whether the descriptor is open. */
static int duplicate(int from, int to, int flags, enum next_function function)
{
    int fd = ((__typeof__(&dup3))next_function(function))(from, to, flags);
    struct stat status;
    if ((fd == STDOUT_FILENO || fd == STDERR_FILENO) && from != fd && !vfork_is_child() &&
        SYS(fstat, fd, &status) == 0)
        settings.stream_inodes[fd] = status.st_ino;
    return fd;
}

EXPORT int dup2(int from, int to)
{
    return duplicate(from, to, 0, NEXT_dup2);
}

EXPORT int dup3(int from, int to, int flags)
{
    return duplicate(from, to, flags, NEXT_dup3);
}
