/* Crashes under hand-written x86-64 functions. The argument is the name of one. */
#include <dlfcn.h>

#include "tests/programs/unwinding/opaque.h"

#define FUNCTION(name, body)                                                                       \
    __asm__(".text; .globl " #name "; .type " #name ", @function; " #name ": " body                \
            "; .size " #name ", . - " #name)

/* Each frame holds a return address of an earlier call, and no frame pointer leads past it. */
#define CALL "mov %rsi, (%rsp); mov %rsi, 8(%rsp); call *%rdi; "

/* clang-format off */
FUNCTION(saves_by_move,
         "sub $40, %rsp; mov %rsp, %rax; mov %rbp, 24(%rax); mov $1, %ebp; " CALL
         "lea 40(%rsp), %rcx; mov -16(%rcx), %rbp; mov %rcx, %rsp; ret");
FUNCTION(aligns_with_sp_in_register,
         "push %rbx; mov %rsp, %rbx; sub $100, %rsp; and $-64, %rsp; " CALL
         "mov %rbx, %rsp; pop %rbx; ret");
FUNCTION(aligns_with_sp_on_stack,
         "mov %rsp, %rax; sub $200, %rsp; and $-128, %rsp; mov %rax, 32(%rsp); " CALL
         "mov 32(%rsp), %rsp; ret");
FUNCTION(aligns_as_gcc_does,
         "lea 8(%rsp), %r10; and $-32, %rsp; push -8(%r10); push %rbp; mov %rsp, %rbp; push %r10; "
         "sub $40, %rsp; " CALL "mov -8(%rbp), %r10; leave; lea -8(%r10), %rsp; ret");
FUNCTION(enters, "enter $48, $0; " CALL "ud2");
FUNCTION(probes,
         "lea -0x1000(%rsp), %r11; 1: sub $0x800, %rsp; orq $0, (%rsp); cmp %r11, %rsp; jne 1b; "
         "lea -24(%rsp), %rsp; " CALL "ud2");

/* These have rules, which count from a register that no ABI preserves. */
FUNCTION(leaves_registers_alone, ".cfi_startproc; movl $0, 0; ret; .cfi_endproc");
FUNCTION(counts_from_r11,
         ".cfi_startproc; mov %rsp, %r11; .cfi_def_cfa_register %r11; sub $64, %rsp; "
         "and $-64, %rsp; call leaves_registers_alone; ud2; .cfi_endproc");
FUNCTION(returns_through_r9,
         ".cfi_startproc; pop %r9; .cfi_def_cfa_offset 0; .cfi_register %rip, %r9; "
         "sub $16, %rsp; .cfi_def_cfa_offset 16; call leaves_registers_alone; ud2; .cfi_endproc");
/* clang-format on */

typedef void by_hand(void (*callback)(void), void *stale);
by_hand enters, probes;

__attribute__((noinline)) static void crash(void)
{
    *(volatile int *)0 = 1;
}

__attribute__((noinline)) static void *earlier_call(void)
{
    return __builtin_return_address(0);
}

/* Its frame is found only by the frame pointer that the callee has saved. */
OPAQUE static void calls_it(by_hand *function, void *stale, int size)
{
    volatile char *room = __builtin_alloca((unsigned)size);
    room[0] = 0;
    /* Those that never return are measured from their call, which must name them. */
    if (function == enters)
        enters(crash, stale);
    else if (function == probes)
        probes(crash, stale);
    else
        function(crash, stale);
    room[0] = room[size - 1];
}

int main(int argc, char **argv)
{
    calls_it((by_hand *)dlsym(RTLD_DEFAULT, argv[1]), earlier_call(), 100 * argc);
    return 0;
}
