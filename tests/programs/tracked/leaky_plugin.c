/* Leaks SIZE bytes as it is loaded, in a function called NAME. */
#include <stdlib.h>

#ifndef SIZE
#define SIZE 1
#endif

__attribute__((constructor)) static void NAME(void)
{
    void *volatile block = malloc(SIZE);
    block = NULL;
    (void)block;
}
