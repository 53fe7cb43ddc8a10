/* SIGSEGV handlers that depend on their stack, their signal frame, or who called them. */
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/programs/crasher/crasher.h"

enum {
    SAME_STACK_REACH = 64 << 10
};

static uintptr_t faulting_frame;

static void install(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    sigaddset(&action.sa_mask, SIGHUP);
    REQUIRE(sigaction(number, &action, NULL) == 0);
}

static void scribble(UNUSED int number, UNUSED siginfo_t *info, UNUSED void *context)
{
    volatile char junk[4096];
    for (size_t i = 0; i < sizeof junk; i++)
        junk[i] = -1;
}

static const char *stack_of(const void *address)
{
    return faulting_frame - (uintptr_t)address < SAME_STACK_REACH ? "the same" : "another";
}

static void describe_and_repair(int number, siginfo_t *info, void *context)
{
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    printf("signal %d on %s stack, info on %s, context on %s; blocked:", number, stack_of(&mask),
           stack_of(info), stack_of(context));
    for (int each = 1; each < NSIG; each++) {
        if (sigismember(&mask, each))
            printf(" %d", each);
    }
    putchar('\n');
    raise(SIGUSR1); /* overwrites whatever is still on the alternate stack */
    REQUIRE(mprotect(info->si_addr, 1, PROT_READ | PROT_WRITE) == 0);
}

/* A leaf: its array is in the red zone, and the product stays in a vector register. */
OPAQUE static double compute_across_fault(volatile char *page, double factor)
{
    volatile double kept[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
    double product = factor * kept[2];
    *page = 1;
    for (size_t i = 0; i < sizeof kept / sizeof *kept; i++)
        product += kept[i];
    return product;
}

/* With the argument "nested", the handler has SA_NODEFER. */
STEP(after_describing_a_handler)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGWINCH);
    sigprocmask(SIG_BLOCK, &only, NULL);
    install(SIGUSR1, scribble, SA_ONSTACK);
    install(SIGSEGV, describe_and_repair, strcmp(argument, "nested") == 0 ? SA_NODEFER : 0);
    char *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(page != MAP_FAILED);
    faulting_frame = (uintptr_t)__builtin_frame_address(0);
    printf("%g\n", compute_across_fault(page, 0.5));
    proceed(rest);
}

static void repair(UNUSED int number, siginfo_t *info, UNUSED void *context)
{
    REQUIRE(mprotect(info->si_addr, 1, PROT_READ | PROT_WRITE) == 0);
}

/* Programs get away with registering memory that they go on to use for something else. */
STEP(after_a_fault_beside_an_idle_stack)
{
    static char reused[SAME_STACK_REACH];
    REQUIRE(sigaltstack(&(stack_t){.ss_sp = reused, .ss_size = sizeof reused}, NULL) == 0);
    install(SIGSEGV, repair, 0);
    char *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(page != MAP_FAILED);
    *(volatile char *)page = 1;
    for (size_t i = 0; i < sizeof reused; i++)
        REQUIRE(!((volatile char *)reused)[i]);
    proceed(rest);
}

static void chain_then_abort(int number, siginfo_t *info, void *context)
{
    bool (*chain)(int, siginfo_t *, void *) = dlsym(RTLD_DEFAULT, "chain");
    puts("first handler");
    if (!chain(number, info, context))
        puts("nothing is chained");
    abort();
}

static void announce(UNUSED int number, UNUSED siginfo_t *info, UNUSED void *context)
{
    puts("second handler");
}

/* Needs chaining.c. The argument is the number of handlers, 1 or 2. */
STEP(with_chained_handlers)
{
    install(SIGSEGV, chain_then_abort, 0);
    if (atol(argument) > 1)
        install(SIGSEGV, announce, 0);
    proceed(rest);
}
