/*
 * Threads that a dump leaves asleep, under frames whose unwinding takes the frame pointer. Each
 * first makes other calls, which leave their return addresses where its own frames will be.
 */
#include <alloca.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#define FRAME __attribute__((noinline)) static

static int sockets[2];
static volatile int length = 3000;

FRAME long litter(int depth);
static long (*volatile litter_indirectly)(int) = litter;

FRAME long litter(int depth)
{
    return depth ? (depth % 2 ? litter : litter_indirectly)(depth - 1) + length : 0;
}

FRAME long receive(void)
{
    char unused[2000];
    return read(sockets[0], unused, 2) + 1;
}

FRAME long with_alloca(void)
{
    return read(sockets[0], alloca(length), 2) + 1;
}

FRAME long aligned(void)
{
    _Alignas(256) char unused[1000];
    return read(sockets[0], unused, 2) + 1;
}

FRAME long large(void)
{
    char unused[40000];
    return read(sockets[0], unused, 2) + 1;
}

typedef void *result;

#define THREAD(callee)                                                                             \
    FRAME result call_##callee(void *unused)                                                       \
    {                                                                                              \
        litter(3000);                                                                              \
        return (char *)unused + callee();                                                          \
    }
THREAD(receive)
THREAD(with_alloca)
THREAD(aligned)
THREAD(large)

int main(void)
{
    void *(*routines[])(void *) = {call_receive, call_with_alloca, call_aligned, call_large};
    socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
    setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){1000},
               sizeof(struct timeval));
    for (int i = 0; i < 4; i++)
        pthread_create(&(pthread_t){0}, NULL, routines[i], NULL); /* @framed-start */
    puts("ready");
    fflush(stdout);
    return (int)read(STDIN_FILENO, &(char){0}, 1);
}
