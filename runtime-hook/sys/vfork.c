#include "runtime-hook/sys/vfork.h"

#include "runtime-hook/sys/sys.h"

atomic_bool vfork_is_possible;

/* libc's fork updates the thread id that libc keeps, and vfork cannot. */
bool vfork_is_child(void)
{
    return sys_cached_tid() != sys_gettid();
}
