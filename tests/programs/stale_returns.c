/*
 * Crashes in frames that are full of return addresses which are not their own, as a tracer's or an
 * allocator's are. An unwinder that measures such a frame wrongly finds `bystander` in the stack.
 *
 * Build it with -fno-toplevel-reorder: a call that never returns must be followed by `neighbour`.
 */
#include <stdlib.h>
#include <string.h>

#define OPAQUE __attribute__((noipa))
#define KEEP_TRAIL() void *volatile trail[4] __attribute__((unused)) = {stale, stale, stale, stale}

static void *stale;
static int *volatile nowhere;

OPAQUE static void remember_caller(void)
{
    stale = __builtin_return_address(0);
}

OPAQUE static void bystander(void)
{
    remember_caller();
}

/* With a frame pointer, it ends in `leave`. */
OPAQUE static void returns(void)
{
    KEEP_TRAIL();
    *nowhere = 1;
}

OPAQUE _Noreturn static void die(void)
{
    *nowhere = 1;
    abort();
}

OPAQUE static void gives_up(volatile int *target)
{
    KEEP_TRAIL();
    *target = 1;
    die();
}

OPAQUE static void neighbour(void)
{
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
