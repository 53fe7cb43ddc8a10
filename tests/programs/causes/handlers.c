/* handlers FIRST DURING END: a handler that gets one signal, does something, and gives up. */
#include <assert.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *during, *end;
static sigjmp_buf probed;
static volatile int is_probing;
static char *locked_page;

static void handle(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (info->si_addr == locked_page) {
        mprotect(locked_page, 1, PROT_READ);
        return;
    }
    if (is_probing)
        siglongjmp(probed, 1);
    is_probing = 1;
    if (strcmp(during, "jumps") == 0 && !sigsetjmp(probed, 1))
        (void)*(volatile char *)0x7000;
    if (strcmp(during, "repairs") == 0)
        (void)*(volatile char *)locked_page;
    assert(strcmp(during, "asserts") != 0); /* @handler_asserts */
    if (strcmp(end, "abort") == 0)
        abort();

    signal(number, SIG_DFL);
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, number);
    sigprocmask(strcmp(end, "return") == 0 ? SIG_BLOCK : SIG_UNBLOCK, &blocked, NULL);
    raise(number);
}

__attribute__((noinline)) static int read_field(const volatile int *object)
{
    return object[2]; /* @first_fault */
}

__attribute__((noinline, noreturn)) static void stop_here(void)
{
#ifdef __x86_64__
    __asm__ volatile("int3");
#else
    __asm__ volatile("brk #0");
#endif
    __builtin_unreachable();
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    during = argv[2];
    end = argv[3];
    locked_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_NODEFER};
    sigaction(SIGSEGV, &action, NULL);
    if (strcmp(end, "unhandled") != 0)
        sigaction(SIGTRAP, &action, NULL);
    if (strcmp(argv[1], "trap") == 0)
        stop_here();
    const int *volatile object = NULL;
    return read_field(object) + 1;
}
