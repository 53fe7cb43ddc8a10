/* A library that calls glibc's malloc by a name which the recorder does not take. */
#include <stddef.h>

void *__libc_malloc(size_t size);
void *bypassed;

__attribute__((constructor)) static void allocate(void)
{
    bypassed = __libc_malloc(100);
}
