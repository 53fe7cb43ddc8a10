/*
 * A library of assembly whose symbols have no sizes, and with -DCALLER a program that calls the
 * function that its argument names. Each faults a few instructions in.
 */
#ifdef CALLER
#include <dlfcn.h>

int main(int count, char **arguments)
{
    void *library = dlopen(arguments[1], RTLD_NOW);
    void (**hidden)(int *) = dlsym(library, arguments[count - 1]);
    (*hidden)(0);
    return 1;
}
#else

#ifdef __aarch64__
#define FAULT "nop\n nop\n ldr w0, [x0]\n ret\n"
#define JUMP "b 1f\n nop\n 1:\n"
#else
#define FAULT "nop\n nop\n movl (%rdi), %eax\n ret\n"
#define JUMP "jmp 1f\n nop\n 1:\n"
#endif

#define LABEL(name)                                                                                \
    ".pushsection .data\n .globl to_" #name "\n to_" #name ": .quad .L" #name                      \
    "\n .popsection\n .L" #name ":\n"
#define FUNCTION(name) LABEL(name) ".type " #name ", %function\n" #name ":\n"
#define EXPORT(name) ".globl " #name "\n" FUNCTION(name)
#define DESCRIBED(code) ".cfi_startproc\n" code ".cfi_endproc\n"

/* clang-format off */
__asm__(".text\n"
        EXPORT(straight) FAULT
        FUNCTION(hidden) FAULT
        EXPORT(described) DESCRIBED(JUMP FAULT)
        LABEL(past_record) FAULT
        EXPORT(jumping) JUMP FAULT
        LABEL(other_record) DESCRIBED(FAULT)
        ".globl untyped\n" LABEL(untyped) "untyped:\n" FAULT
        FUNCTION(sized) "ret\n .size sized, . - sized\n"
        LABEL(past_sized) FAULT
        EXPORT(last) "nop\n"
        ".section .other, \"ax\"\n"
        LABEL(other_section) FAULT
        ".text\n");
/* clang-format on */
#endif
