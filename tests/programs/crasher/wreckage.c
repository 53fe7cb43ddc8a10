/* Crashes on a stack that is damaged, or is not the thread's own, and with a damaged heap. */
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "tests/programs/crasher/crasher.h"

STEP(with_return_address_smashed)
{
    volatile uintptr_t *frame = __builtin_frame_address(0);
    frame[0] = frame[1] = UINTPTR_MAX / 0xff * 'A';
    proceed(rest);
}

/* The frame becomes its own caller. */
OPAQUE static void tie_frame(char **rest)
{
    volatile uintptr_t *frame = __builtin_frame_address(0);
    frame[0] = (uintptr_t)frame;
    proceed(rest);
}

/* Asking for the frame's address makes the unwind tables go by the frame pointer. */
STEP(with_frames_in_a_cycle)
{
    UNUSED void *volatile frame = __builtin_frame_address(0);
    tie_frame(rest);
}

STEP(with_heap_trampled)
{
    char *volatile block = malloc(16);
    memset(block - 16, 'A', 4096);
    proceed(rest);
}

/* With a page below it that faults. */
static stack_t guarded_stack(size_t size)
{
    size_t page = (size_t)getpagesize();
    char *start =
        mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(start != MAP_FAILED && mprotect(start, page, PROT_NONE) == 0);
    return (stack_t){.ss_sp = start + page, .ss_size = size};
}

static char **coroutine_steps;

OPAQUE static void coroutine_main(void)
{
    proceed(coroutine_steps);
}

STEP(on_coroutine)
{
    ucontext_t caller, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = guarded_stack(64 << 10);
    coroutine.uc_link = &caller;
    coroutine_steps = rest;
    makecontext(&coroutine, coroutine_main, 0);
    swapcontext(&caller, &coroutine);
}

/* The least that the kernel needs for a signal frame, and that many bytes more. */
STEP(with_small_signal_stack)
{
    stack_t stack = guarded_stack((size_t)(sysconf(_SC_MINSIGSTKSZ) + atol(argument)));
    REQUIRE(sigaltstack(&stack, NULL) == 0);
    proceed(rest);
}
