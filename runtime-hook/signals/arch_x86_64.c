#include "runtime-hook/signals/arch.h"

#include "runtime-hook/sys/assembly.h"

const size_t arch_red_zone = 128;

/* clang-format off */
__asm__(".pushsection .text\n"
        BEGIN("entry_handled")
        "    .cfi_startproc\n"
        "    endbr64\n"
        "    mov $1, %al\n"
        "    jmp 1f\n"
        END("entry_handled")
        BEGIN("entry_default")
        "    endbr64\n"
        "    mov $0, %al\n"
        "1:  mov %rsp, %rcx\n"
        "    movslq %edi, %rdi\n"
        "    sub $40, %rsp\n" /* a struct arrival, and alignment */
        "    .cfi_def_cfa_offset 48\n"
        "    mov %rdi, (%rsp)\n"
        "    mov %rsi, 8(%rsp)\n"
        "    mov %rdx, 16(%rsp)\n"
        "    mov %rcx, 24(%rsp)\n"
        "    mov %rsp, %rdi\n"
        "    movzbl %al, %esi\n"
        "    call dispatch_arrive\n"
        "    mov %rdx, %rcx\n"
        "    mov (%rsp), %rdi\n"
        "    mov 8(%rsp), %rsi\n"
        "    mov 16(%rsp), %rdx\n"
        "    add %rax, %rsi\n"
        "    add %rax, %rdx\n"
        "    lea 40(%rsp, %rax), %rsp\n"
        "    .cfi_def_cfa_offset 8\n"
        "    jmp *%rcx\n"
        "    .cfi_endproc\n"
        END("entry_default")

        BEGIN("arch_sleep_in")
        "    .cfi_startproc\n"
        "    mov %rdi, %r9\n"
        "    mov $2, %edi\n" /* SIG_SETMASK */
        "    xor %edx, %edx\n"
        "    mov $8, %r10d\n"
        "    mov $14, %eax\n" /* SYS_rt_sigprocmask */
        "    syscall\n"
        LABEL("arch_sleep_start")
        "    mov (%r9), %rax\n"
        "    mov 8(%r9), %rdi\n"
        "    mov 16(%r9), %rsi\n"
        "    mov 24(%r9), %rdx\n"
        "    mov 32(%r9), %r10\n"
        "    mov 40(%r9), %r8\n"
        "    mov 48(%r9), %r9\n"
        "    syscall\n"
        LABEL("arch_sleep_end")
        "    ret\n"
        "    .cfi_endproc\n"
        END("arch_sleep_in")
        ".popsection\n");
/* clang-format on */

bool arch_came_from_kernel(const struct arrival *arrival)
{
    return (char *)arrival->context == arrival->frame + sizeof(void *);
}

void arch_mend_moved_context(ucontext_t *context, intptr_t shift)
{
    if (context->uc_mcontext.fpregs)
        context->uc_mcontext.fpregs = (void *)((char *)context->uc_mcontext.fpregs + shift);
}

bool arch_has_shadow_stack(void)
{
    uint64_t pointer = 0;
    __asm__ volatile(".byte 0xf3, 0x48, 0x0f, 0x1e, 0xc8" : "+a"(pointer)); /* rdssp, or a nop */
    return pointer;
}

/* Instructions as little-endian words, less any displacement or immediate. */
enum {
    SYSCALL = 0x050f,
    XOR_EAX_EAX = 0xc031,
    MOV_IMMEDIATE_TO_EAX = 0xb8,
    MOV_STACK_TO_EDI = 0x247c8b,
    MOV_STACK_TO_RAX = 0x24448b48,
    MOV_STACK_TO_RSI = 0x24748b48,
    MOV_R11_TO_STACK = 0x245c894c,
    MOV_R12_TO_RSI = 0xe6894c, /* r13 to r15 follow, eight apart in the last byte */
    CALL = 0xe8,
    CALL_SIZE = 5,
    ARGUMENT_SETUP_MAX = 32,
};

static uint32_t code_at(const uint8_t *code, unsigned size)
{
    uint32_t word;
    __builtin_memcpy(&word, code, sizeof word);
    return word & UINT32_MAX >> (32 - 8 * size);
}

/*
 * musl, and glibc from 2.41, make every call that can be cancelled through one routine. Its caller
 * has the number as an argument, in a register that a call preserves or on the stack.
 */
static int64_t number_from_caller(const greg_t *registers)
{
    const uint8_t *const *stack = (const uint8_t *const *)registers[REG_RSP];
    const uint8_t *call = stack[0] - CALL_SIZE;
    for (const uint8_t *at = call; *call == CALL && at > call - ARGUMENT_SETUP_MAX; at--) {
        if ((code_at(at, 3) & ~0x180000U) == MOV_R12_TO_RSI)
            return registers[REG_R12 + (at[2] >> 3 & 3)];
        if (code_at(at, 4) != MOV_STACK_TO_RSI)
            continue;
        /* The first argument on the stack lies just above a return address into libc. */
        const uint8_t *const *slot = stack + 1 + at[4] / sizeof *stack;
        return (uintptr_t)(slot[-1] - call) + (1 << 21) < 1 << 22 ? (int64_t)*slot : -1;
    }
    return -1;
}

/* The kernel has put the result in its place, so it is read from the code that loaded it. */
static int64_t number_before(const uint8_t *code, const greg_t *registers)
{
    if (code_at(code - 5, 4) == MOV_R11_TO_STACK)
        return number_from_caller(registers);
    if (code_at(code - 5, 4) == MOV_STACK_TO_RAX)
        return *(const int64_t *)(registers[REG_RSP] + (int8_t)code[-1]);
    if (code_at(code - 4, 3) == MOV_STACK_TO_EDI)
        code -= 4;
    if (code[-5] == MOV_IMMEDIATE_TO_EAX && !code_at(code - 2, 2))
        return code_at(code - 4, 4);
    return code_at(code - 2, 2) == XOR_EAX_EAX ? SYS_read : -1;
}

bool arch_read_call(const ucontext_t *context, struct sleeping_call *call, long *result)
{
    static const uint8_t arguments[] = {REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9};
    const greg_t *registers = context->uc_mcontext.gregs;
    const uint8_t *code = (const uint8_t *)registers[REG_RIP] - 2;
    /* The instruction leaves its own return address in rcx. */
    if (registers[REG_RCX] != registers[REG_RIP] || !sys_is_readable(code - 9) ||
        !sys_is_readable(code - 4) || code_at(code, 2) != SYSCALL)
        return false;
    for (size_t i = 0; i < sizeof arguments; i++)
        call->arguments[i] = (uint64_t)registers[arguments[i]];
    call->sp = (uint64_t)registers[REG_RSP];
    call->pc = (uint64_t)registers[REG_RIP];
    call->number = number_before(code, registers);
    *result = registers[REG_RAX];
    return true;
}

void arch_repeat_call(ucontext_t *context, const struct sleeping_call *call)
{
    context->uc_mcontext.gregs[REG_RAX] = call->number;
    context->uc_mcontext.gregs[REG_RIP] -= 2;
}
