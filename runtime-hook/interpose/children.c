/* The calls that make a child which shares a thread's variables. See vfork.h. */
#include <unistd.h>

#include "runtime-hook/state/next.h"
#include "runtime-hook/sys/seventh_word.h"
#include "runtime-hook/sys/vfork.h"

/* It must end in a jump: the child would overwrite a frame that the parent has yet to leave. */
EXPORT pid_t vfork(void)
{
    vfork_is_possible = true;
    return ((pid_t(*)(void))next_function(NEXT_vfork))();
}

/* It is variadic in name only: every CPU that we support passes the words alike. */
typedef int cloner(long start, long stack, long flags, long data, long a, long b AND_SEVENTH(long));
EXPORT cloner interposed_clone __asm__("clone");
int interposed_clone(long start, long stack, long flags, long data, long a,
                     long b AND_SEVENTH(long c))
{
    vfork_is_possible = true;
    return ((cloner *)next_function(NEXT_clone))(start, stack, flags, data, a, b AND_SEVENTH(c));
}
