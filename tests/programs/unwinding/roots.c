/* Crashes on x86-64 stacks that end in other ways than at _start or in a thread's start. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "tests/programs/unwinding/opaque.h"

enum {
    STACK_SIZE = 64 << 10
};

/* clang-format off */
__asm__(".text\n"
        "jump_on: mov %rdi, %rsp; xor %ebp, %ebp; jmp *%rsi\n"
        ".type call_on, @function\n"
        "call_on: mov %rdi, %rsp; xor %ebp, %ebp; call *%rsi; ud2\n"
        ".size call_on, . - call_on\n"
        ".fill 8, 1, 0x90; bare_label: hlt\n"
        "gives_up: .cfi_startproc; hlt; .cfi_endproc\n"
        ".cfi_startproc; call gives_up; .cfi_endproc\n"
        "after_call: .cfi_startproc; hlt; .cfi_endproc\n"
        /* As Boost.Context does, with rules that are for its own caller. */
        ".type make_fiber, @function\n"
        "make_fiber: .cfi_startproc; ret; .fill 8, 1, 0x90; finish: hlt; .cfi_endproc\n"
        ".size make_fiber, . - make_fiber");
/* clang-format on */
/* As libcs start a thread. The child stops short of its function, where a dump may find it. */
/* clang-format off */
__asm__(".type raw_clone, @function\n"
        "raw_clone: mov %rdi, %rsi; mov $17, %edi; mov $56, %eax; syscall; test %eax, %eax\n"
        "jnz 1f; movl $0, 0; xor %ebp, %ebp; call *%r9; hlt; 1: ret\n"
        ".size raw_clone, . - raw_clone");
/* clang-format on */
int raw_clone(uintptr_t *sp);
void jump_on(uintptr_t *sp, void (*function)(void));
void call_on(uintptr_t *sp, void (*function)(void));
void finish(void);
void after_call(void);
void bare_label(void);

OPAQUE static void crash(void)
{
    *(volatile int *)0 = 1;
}

OPAQUE static void fiber(void)
{
    crash();
}

OPAQUE static void smashes(uintptr_t value)
{
    volatile uintptr_t *record = __builtin_frame_address(0);
    record[0] = record[1] = value;
    crash();
}

static void smashed_fiber(void)
{
    volatile char room[256] = {0};
    smashes(0x4141414141414141 + room[0]);
}

static void smashed_near_top(void)
{
    smashes(0x4141414141414141);
    __asm__ volatile("");
}

static void *forks(void *unused)
{
    int status = 0;
    if (fork() == 0)
        smashes((uintptr_t)unused);
    wait(&status);
    exit(WTERMSIG(status));
}

static int clone_child(void *unused)
{
    fiber();
    return unused != NULL;
}

OPAQUE static void *earlier_call(void)
{
    return __builtin_return_address(0);
}

static void run_context(void *stack, void (*function)(void))
{
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    makecontext(&context, function, 0);
    setcontext(&context);
}

static char *guarded_stack(void)
{
    char *pages = mmap(NULL, 2 * (size_t)STACK_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages, STACK_SIZE, PROT_READ | PROT_WRITE);
    return pages;
}

int main(int argc, char **argv)
{
    const char *kind = argv[argc - 1];
    char local[STACK_SIZE];
    /* What lies above the stack looks like frames, as a neighbour's does. */
    uintptr_t *block = malloc(STACK_SIZE + STACK_SIZE / 2);
    uintptr_t *top = block + STACK_SIZE / sizeof *block;
    for (size_t i = 0; i < 64; i++)
        top[i] = (uintptr_t)earlier_call();

    if (strcmp(kind, "makecontext") == 0)
        run_context(block, fiber);
    if (strcmp(kind, "makecontext_in_frame") == 0)
        run_context(local, fiber);
    if (strcmp(kind, "smashed_fiber") == 0)
        run_context(block, smashed_fiber);
    if (strcmp(kind, "smashed_with_zero") == 0)
        smashes(0);
    if (strcmp(kind, "smashed_near_top") == 0)
        run_context(guarded_stack(), smashed_near_top);
    if (strcmp(kind, "smashed_with_function") == 0)
        smashes((uintptr_t)free);
    if (strcmp(kind, "smashed_with_label") == 0)
        smashes((uintptr_t)bare_label);
    pthread_t thread;
    if (strcmp(kind, "smashed_after_fork") == 0 && !pthread_create(&thread, NULL, forks, NULL))
        pthread_join(thread, NULL);
    if (strcmp(kind, "stub") == 0)
        call_on(top, fiber);
    if (strstr(kind, "clone")) {
        int status;
        int is_raw = strcmp(kind, "raw_clone") == 0;
        waitpid(is_raw ? raw_clone(top) : clone(clone_child, top, SIGCHLD, NULL), &status, 0);
        exit(WTERMSIG(status));
    }
    top[-1] = strcmp(kind, "function") == 0 ? (uintptr_t)crash
              : strcmp(kind, "label") == 0  ? (uintptr_t)finish
                                            : 0;
    if (strcmp(kind, "function_after_call") == 0)
        top[-1] = (uintptr_t)after_call;
    if (strcmp(kind, "garbage_at_top") == 0) {
        top = (uintptr_t *)(guarded_stack() + STACK_SIZE);
        top[-1] = 0xdeadbeef;
    }
    jump_on(top - 1, fiber);
    free(block);
    return 0;
}
