/*
 * Crashes in frames that are full of return addresses which are not their own, as a tracer's or an
 * allocator's are. An unwinder that measures such a frame wrongly finds `bystander` in the stack.
 *
 * Build it with its functions in order: a call that never returns must be followed by `neighbour`.
 */
#include <stdlib.h>
#include <string.h>

#define NOINLINE __attribute__((noinline))

enum {
    TRAIL_LENGTH = 4
};

static void *stale;
static int *volatile nowhere;

NOINLINE static void remember_caller(void)
{
    stale = __builtin_return_address(0);
}

NOINLINE static void bystander(void)
{
    remember_caller();
}

/* The word at the stack pointer is filled too, wherever in the frame the compiler put `trail`. */
static inline __attribute__((always_inline)) void fill(void **trail)
{
    for (int i = 0; i < TRAIL_LENGTH; i++)
        trail[i] = stale;
    __asm__ volatile("mov %0, (%%rsp)" : : "r"(stale), "r"(trail) : "memory");
}

/* With a frame pointer, it ends in `leave`. */
NOINLINE static void returns(void)
{
    void *trail[TRAIL_LENGTH];
    fill(trail);
    *nowhere = 1;
}

NOINLINE _Noreturn static void die(void)
{
    *nowhere = 1;
    abort();
}

NOINLINE static void gives_up(volatile int *target)
{
    void *trail[TRAIL_LENGTH];
    fill(trail);
    *target = 1;
    die();
}

NOINLINE static void neighbour(void)
{
    __asm__ volatile("");
}

int main(int argc, char **argv)
{
    bystander();
    neighbour();
    if (argc > 1 && strcmp(argv[1], "returns") == 0)
        returns();
    else
        gives_up(argc > 1 && strcmp(argv[1], "before_call") == 0 ? nowhere : &argc);
    return 0;
}
