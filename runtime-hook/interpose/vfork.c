#include "runtime-hook/interpose/vfork.h"

#include <pthread.h>

#include "runtime-hook/crash/sys.h"

enum {
    CLOCK_TID_SHIFT = 3 /* the kernel's name for a thread's clock is ~tid, shifted */
};

/* libc's fork updates the thread id that libc keeps, and vfork cannot. The clock gives it away. */
bool vfork_is_child(void)
{
    clockid_t clock;
    return pthread_getcpuclockid(pthread_self(), &clock) == 0 &&
           ~(clock >> CLOCK_TID_SHIFT) != sys_gettid();
}
