/* Leaks SIZE bytes as it is loaded, in a function called NAME. */
#include <stdlib.h>

__attribute__((constructor)) static void NAME(void)
{
    void *volatile block = malloc(SIZE);
    block = NULL;
    (void)block;
}
