/*
 * An allocator that a signal handler may call, and that makes no system call. So whatever goes
 * wrong on top of it is the recorder's doing.
 */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static _Alignas(16) char memory[1 << 30];
static _Atomic size_t used;

static void *take(size_t size)
{
    size_t room = (size + 16) & -(size_t)16, at = atomic_fetch_add(&used, room);
    return at + room > sizeof memory / 2 ? NULL : memory + at;
}

void *malloc(size_t size)
{
    return take(size);
}

void *calloc(size_t count, size_t size)
{
    return take(count * size);
}

void *realloc(void *block, size_t size)
{
    void *moved = take(size);
    return moved && block ? memmove(moved, block, size) : moved;
}

void free(void *block)
{
    (void)block;
}
