/* An executable that defines malloc, or with PREFIXED a library whose names are its own. */
#include <stddef.h>
#include <unistd.h>

#ifdef PREFIXED
#define malloc own_malloc
#define calloc own_calloc
#define free own_free
#endif

static _Alignas(16) char pool[1 << 20];
static size_t used;

void *malloc(size_t size)
{
    void *block = pool + used;
    used += (size + 16) & ~(size_t)15;
    return used <= sizeof pool ? block : NULL;
}

void *calloc(size_t count, size_t size)
{
    return malloc(count * size);
}

void free(void *block)
{
    (void)block;
}

#ifndef PREFIXED
int main(void)
{
    char byte;
    return write(STDOUT_FILENO, "ready\n", 6) > 0 ? (int)read(STDIN_FILENO, &byte, 1) : 1;
}
#endif
