#include "runtime-hook/sys/arch.h"

#include <elf.h>
#include <stddef.h>

#include "protocol/signal_names.h"
#include "runtime-hook/sys/assembly.h"

const uint32_t arch_elf_machine = EM_X86_64;
const char arch_name[] = "x86_64";
const int arch_pc_register = 16;

const char arch_unwinder_library[] = "libunwind.so.8";
const char arch_unwinder_function[] = "unw_backtrace";

const uint64_t arch_provokable_signals = SIGNALS_FAULTS & ~SIGNAL_BIT(SIGSYS);

long arch_syscall(const struct system_call *call)
{
    const long *arguments = call->arguments;
    long result = call->number;
    register long r10 __asm__("r10") = arguments[3];
    register long r8 __asm__("r8") = arguments[4];
    register long r9 __asm__("r9") = arguments[5];
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(r10), "r"(r8),
                       "r"(r9)
                     : "rcx", "r11", "memory");
    return result;
}

void arch_provoke(int number)
{
    if (number == SIGSEGV)
        __asm__ volatile("hlt");
    if (number == SIGILL)
        __asm__ volatile("ud2");
    if (number == SIGTRAP)
        __asm__ volatile("int3");
    if (number == SIGFPE)
        __asm__ volatile("div %0" : : "c"(0) : "rax", "rdx");
    if (number == SIGBUS) /* a stack pointer that cannot be an address */
        __asm__ volatile("bts $63, %rsp; push %rax");
}

/* clang-format off */
__asm__(".pushsection .text\n"
        BEGIN("arch_clone")
        "    mov %rdx, %r8\n" /* without the flags that use them, r8 and r9 just reach the child */
        "    mov %rcx, %r9\n"
        "    mov $56, %eax\n" /* SYS_clone */
        "    syscall\n"
        "    test %rax, %rax\n"
        "    jz 1f\n"
        "    ret\n"
        "1:  xor %ebp, %ebp\n"
        "    mov %r9, %rdi\n"
        "    call *%r8\n"
        "    ud2\n"
        END("arch_clone")

        /* Only at a signal frame will gdb follow a stack to a lower address. */
        BEGIN("arch_call_on_stack")
        "    .cfi_startproc\n"
        "    .cfi_signal_frame\n"
        "    push %rbp\n"
        "    .cfi_def_cfa_offset 16\n"
        "    .cfi_offset %rbp, -16\n"
        "    mov %rsp, %rbp\n"
        "    .cfi_def_cfa_register %rbp\n"
        "    mov %rdi, %rsp\n"
        "    mov %rdx, %rdi\n"
        "    call *%rsi\n"
        "    leave\n"
        "    .cfi_def_cfa %rsp, 8\n"
        "    ret\n"
        "    .cfi_endproc\n"
        END("arch_call_on_stack")

        BEGIN("arch_capture_context") /* the offsets are asserted below */
        "    .cfi_startproc\n"
        "    mov %r12, 72(%rdi)\n"
        "    mov %r13, 80(%rdi)\n"
        "    mov %r14, 88(%rdi)\n"
        "    mov %r15, 96(%rdi)\n"
        "    mov %rbp, 120(%rdi)\n"
        "    mov %rbx, 128(%rdi)\n"
        "    lea 8(%rsp), %rax\n"
        "    mov %rax, 160(%rdi)\n"
        "    mov (%rsp), %rax\n"
        "    mov %rax, 168(%rdi)\n"
        "    ret\n"
        "    .cfi_endproc\n"
        END("arch_capture_context")

        /*
         * Unwinders know a signal frame by these very bytes, and gdb by this name as well. The
         * nop keeps "the instruction before the return address" out of the function above.
         */
        "    nop\n"
        LABEL("arch_signal_return")
        BEGIN("__restore_rt")
        "    movq $15, %rax\n"
        "    syscall\n"
        END("__restore_rt")
        ".popsection\n");
/* clang-format on */

_Static_assert(offsetof(ucontext_t, uc_mcontext.gregs[REG_R12]) == 72 &&
                   offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP]) == 168,
               "the kernel's layout");

uint64_t arch_pc(const ucontext_t *context)
{
    return (uint64_t)context->uc_mcontext.gregs[REG_RIP];
}

uint64_t arch_sp(const ucontext_t *context)
{
    return (uint64_t)context->uc_mcontext.gregs[REG_RSP];
}

void arch_read_registers(const ucontext_t *context, uint64_t registers[WIRE_REGISTER_COUNT])
{
    static const uint8_t by_dwarf_number[] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP, REG_EFL,
    };
    for (size_t i = 0; i < sizeof by_dwarf_number; i++)
        registers[i] = (uint64_t)context->uc_mcontext.gregs[by_dwarf_number[i]];
}

void arch_read_trap(const ucontext_t *context, struct wire_signal *signal)
{
    signal->trap = (uint64_t)context->uc_mcontext.gregs[REG_TRAPNO];
    signal->trap_detail = (uint64_t)context->uc_mcontext.gregs[REG_ERR];
}

void arch_set_syscall_result(ucontext_t *context, long result)
{
    context->uc_mcontext.gregs[REG_RAX] = result;
}

uintptr_t arch_return_address_mask(void)
{
    return UINTPTR_MAX;
}

uintptr_t arch_call_target(uintptr_t return_address)
{
    const struct __attribute__((packed)) {
        uint8_t opcode;
        int32_t displacement;
    } *call = (const void *)(return_address - sizeof *call);
    return call->opcode == 0xe8 ? return_address + (uintptr_t)(intptr_t)call->displacement : 0;
}
