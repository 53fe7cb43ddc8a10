#include "runtime-hook/stack_memory.h"

#include <sys/mman.h>

#include "runtime-hook/crash/sys.h"

/* Linux 6.13: a guard page that needs no mapping of its own. */
enum {
    MADVISE_GUARD_INSTALL = 102
};

char *stack_memory_map(size_t size, size_t page_size)
{
    long start = SYS(mmap, NULL, size, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (start < 0)
        return NULL;
    /* Only a locked mapping refuses this. Under mlockall, it would be filled once it is writable.
     */
    if (SYS(madvise, start, page_size, MADV_DONTNEED) == -EINVAL)
        SYS(munlock, start, size);
    if (SYS(mprotect, start + page_size, size - page_size, PROT_READ | PROT_WRITE) == 0)
        return (char *)start;
    SYS(munmap, start, size);
    return NULL;
}

stack_t stack_memory_span(char *bottom, size_t span, size_t page_size)
{
    return (stack_t){.ss_sp = bottom + page_size, .ss_size = span - page_size};
}

void stack_memory_guard(char *bottom, size_t page_size)
{
    SYS(madvise, bottom, page_size, MADVISE_GUARD_INSTALL);
}
