/* Prints the microseconds that each of the things a tracer may hear of takes. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    ROUNDS = 2000,
    PAGE = 4096
};

static char *page;

static void open_page(int number)
{
    if (number == SIGSEGV)
        mprotect(page, PAGE, PROT_READ | PROT_WRITE);
}

static void make_call(void)
{
    getppid();
}

static void take_signal(void)
{
    raise(SIGUSR1);
}

static void take_fault(void)
{
    mprotect(page, PAGE, PROT_NONE);
    *(volatile char *)page = 1;
}

static void *end_at_once(void *unused)
{
    return unused;
}

static void run_thread(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, end_at_once, NULL) == 0)
        pthread_join(thread, NULL);
}

static void run_process(void)
{
    if (fork() == 0)
        _exit(0);
    wait(NULL);
}

static void measure(const char *name, void (*event)(void))
{
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < ROUNDS; i++)
        event();
    clock_gettime(CLOCK_MONOTONIC, &end);
    double ns = (double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec);
    printf("%s\t%f\n", name, ns / 1000 / ROUNDS);
}

int main(void)
{
    page = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = open_page}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = open_page}, NULL);
    measure("a system call", make_call);
    measure("a signal", take_signal);
    measure("a fault that a handler repairs", take_fault);
    measure("a thread", run_thread);
    measure("a fork", run_process);
}
