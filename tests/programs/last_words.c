/* Aborts that could be taken for others. The first argument picks one. */
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static sigjmp_buf recovery;
static volatile int stock;
static void (*volatile release)(void *) = free;

APART static void check_stock(void)
{
    assert(stock > 0);
}

APART static void check_price(void)
{
    assert(stock == 12);
}

APART static void check_errno(void)
{
    assert_perror(stock + ENOENT);
}

/* As a runtime does that fails on behalf of a script. */
APART static void check_script(void)
{
    __assert_fail(strdup("total > 0"), strdup("till.script"), (unsigned)stock + 7, NULL);
}

APART static void free_twice(void)
{
    void *block = malloc(24);
    release(block);
    release(block);
}

static void recover(int number)
{
    siglongjmp(recovery, number);
}

static void *survive(void *failure)
{
    struct sigaction action = {.sa_handler = recover};
    sigaction(SIGABRT, &action, NULL);
    /* A handler's thread inherits it blocked, and from glibc 2.41 abort() then calls no handler. */
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    if (!sigsetjmp(recovery, 1))
        (*(void (**)(void))failure)();
    (void)signal(SIGABRT, SIG_DFL);
    return NULL;
}

static void (*rival)(void) = check_price;

/* While the first failure waits here, another thread's takes its place in libc's global. */
static void let_rival_fail(int number)
{
    (void)number;
    pthread_t thread;
    pthread_create(&thread, NULL, survive, (void *)&rival);
    pthread_join(thread, NULL);
}

/* The block that the message was made in is among these. */
static void reuse_freed_blocks(int number)
{
    for (size_t size = 8; size < 512; size += 8) {
        static void *volatile block;
        block = malloc(size);
        memset(block, number, size);
    }
}

APART void rust_panic(void);
APART void rust_panic(void)
{
    abort();
}

APART static void __rust_start_panic(void)
{
    rust_panic();
}

APART static void __cxa_throw(void)
{
    __rust_start_panic();
}

APART static void my__assert_fail(void)
{
    __cxa_throw();
}

APART static void door_call_terminate(void)
{
    my__assert_fail();
}

int main(int count, char **arguments)
{
    if (count < 3)
        return 2;
    if (strcmp(arguments[2], "survived") == 0)
        survive((void *)&rival);
    if (strcmp(arguments[2], "overtaken") == 0)
        (void)signal(SIGABRT, let_rival_fail);
    if (strcmp(arguments[2], "reused") == 0)
        (void)signal(SIGABRT, reuse_freed_blocks);

    if (strcmp(arguments[1], "assert") == 0)
        check_stock();
    if (strcmp(arguments[1], "errno") == 0)
        check_errno();
    if (strcmp(arguments[1], "script") == 0)
        check_script();
    if (strcmp(arguments[1], "free") == 0)
        free_twice();
    door_call_terminate();
}
