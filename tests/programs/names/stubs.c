/* Faults in a stub, by taking away the page of pointers that the stubs jump through. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

extern char _GLOBAL_OFFSET_TABLE_[]; /* NOLINT: the linker's name */

static int plain_sum(int left, int right)
{
    return left + right;
}

__attribute__((used)) static void *choose_sum(void)
{
    return (void *)plain_sum;
}

int own_sum(int left, int right) __attribute__((ifunc("choose_sum")));

/* A function that is both called and pointed to gets a stub of another form. */
void *volatile pointed_to;

int main(int count, char **arguments)
{
    char copy[64];
    pointed_to = (void *)getppid;
    uintptr_t page = (uintptr_t)getpagesize();
    char *table = _GLOBAL_OFFSET_TABLE_ + 3 * sizeof(void *);
    mprotect(table - (uintptr_t)table % page, page, PROT_NONE);
    memcpy(copy, arguments[0], (size_t)count);
    return own_sum(copy[0], getppid());
}
