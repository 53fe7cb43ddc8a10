/*
 * A program that grows on command. Each line on stdin is a verb and a number, and is answered by
 * "done" and the line. At the end of stdin it says what it has seen of children, and exits with 7.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    BLOCK_BYTES = 64 << 10,
    BLOCKS_PER_MIB = 16
};

static void **volatile blocks;
static volatile sig_atomic_t child_signals;

static void count_signal(int number)
{
    child_signals += number == SIGCHLD;
}

__attribute__((noinline)) static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

__attribute__((noinline)) static void grow(long mebibytes)
{
    for (long i = 0; i < mebibytes * BLOCKS_PER_MIB; i++) {
        void **block = memset(malloc(BLOCK_BYTES), 1, BLOCK_BYTES);
        *block = blocks;
        blocks = block;
    }
}

__attribute__((noinline)) static void leak_forever(long pause_ms)
{
    for (;; usleep((useconds_t)pause_ms * 1000))
        grow(1);
}

static void shrink(void)
{
    while (blocks) {
        void **next = *blocks;
        free(blocks);
        blocks = next;
    }
}

/* The child takes over stdin. */
__attribute__((noinline)) static void become_master(void)
{
    int status;
    if (fork() && wait(&status) > 0)
        exit(WEXITSTATUS(status));
}

__attribute__((noinline)) static void serve(void)
{
    for (char line[64]; fgets(line, sizeof line, stdin);) {
        long count = strtol(line + strcspn(line, " "), NULL, 10);
        if (line[0] == 'g')
            grow(count);
        else if (line[0] == 'l')
            leak_forever(count);
        else if (line[0] == 's')
            shrink();
        else if (line[0] == 'f')
            become_master();
        printf("done %s", line);
    }
}

int main(void)
{
    setlinebuf(stdout);
    signal(SIGCHLD, count_signal);
    pthread_create(&(pthread_t){0}, NULL, idle, NULL);
    printf("pid %d, parent %d\nready\n", getpid(), getppid());
    serve();
    printf("%d signals, wait gives %d\n", child_signals, waitpid(-1, NULL, WNOHANG));
    return 7;
}
