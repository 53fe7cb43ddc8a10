/* Holds the x86-64 decoder to objdump's reading of the C library, or of the files given. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/unit/unit.h"

#ifdef __x86_64__
#include "backtracer/arch/x86_64/decode.h"

#define DECODE(text) decode_bytes((const unsigned char *)(text), sizeof(text) - 1)

static char **files;

/* The memory operand as objdump spells it, from its opening bracket. */
static void spell_operand(const struct memory_operand *operand, char *text, size_t size)
{
    static const char *const names[] = {"",     "%rax", "%rdx", "%rcx", "%rbx", "%rsi",
                                        "%rdi", "%rbp", "%rsp", "%r8",  "%r9",  "%r10",
                                        "%r11", "%r12", "%r13", "%r14", "%r15", "%rip"};
    const char *base = names[operand->base + 1];
    if (operand->index == NO_REGISTER)
        snprintf(text, size, "(%s)", base);
    else
        snprintf(text, size, "(%s,%s,%u)", base, names[operand->index + 1], operand->scale);
}

static bool agrees(const unsigned char *bytes, size_t size, const char *text)
{
    struct instruction code = decode_bytes(bytes, size);
    if (code.opcode == 0x9b && size > 1) /* objdump joins fwait to what follows */
        return agrees(bytes + 1, size - 1, text);
    if (code.size != size || decode_bytes(bytes, size - 1).size)
        return false;
    /* An index that is a vector or a spelled-out zero, and 32-bit addresses, have other names. */
    const char *bracket = strchr(text, '(');
    if (!code.in_memory || !bracket || memmem(bracket, strcspn(bracket, ")"), "mm", 2) ||
        strstr(bracket, "iz,") || (code.prefixes & PREFIX_ADDRESS_32))
        return true;
    char operand[32];
    spell_operand(&code.memory, operand, sizeof operand);
    return strstr(text, operand);
}

static void compare_file(const char *path)
{
    setenv("DISASSEMBLED", path, 1);
    FILE *listing = popen("objdump -d --insn-width=15 \"$DISASSEMBLED\"", "r");
    size_t count = 0, wrong = 0;
    for (char line[4096]; fgets(line, sizeof line, listing);) {
        char *hex = strchr(line, '\t');
        char *text = hex ? strchr(hex + 1, '\t') : NULL;
        if (!text || strstr(text, "(bad)"))
            continue;
        text[strcspn(text, "<#\n")] = '\0';
        unsigned char bytes[15];
        size_t size = 0;
        for (hex++; size<sizeof bytes && * hex> ' '; hex += 3)
            bytes[size++] = strtoul(hex, NULL, 16);
        count++;
        if (!agrees(bytes, size, text) && wrong++ < 20)
            print_error("%s\n", line);
    }
    print_message("%s: %zu instructions, %zu wrong\n", path, count, wrong);
    assert_int_equal(pclose(listing), 0);
    assert_true(count > 10000);
    assert_int_equal(wrong, 0);
}

TEST(lengths_and_memory_operands_are_those_of_objdump)
{
    Dl_info libc;
    assert_true(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &libc));
    if (!*files)
        compare_file(libc.dli_fname);
    for (char **file = files; *file; file++)
        compare_file(*file);
}

static uint64_t address_of(struct instruction code)
{
    struct registers registers = {.values = {[RIP] = 0x1000, [R12] = 0x500, [R13] = 3}};
    uint64_t address;
    return decode_operand_address(&code, &registers, &address) ? address : 0;
}

TEST(an_operand_has_its_address)
{
    /* mov -8(%r12,%r13,4), %rax */
    assert_int_equal(address_of(DECODE("\x4b\x8b\x44\xac\xf8")), 0x504);
    /* movl $1, 0x20(%rip), which counts from after the immediate */
    assert_int_equal(address_of(DECODE("\xc7\x05\x20\0\0\0\x01\0\0\0")), 0x102a);
    /* movabs 0x8877665544332211, %eax */
    assert_int_equal(address_of(DECODE("\xa1\x11\x22\x33\x44\x55\x66\x77\x88")),
                     0x8877665544332211);
    /* mov %fs:0x28, %rax */
    assert_int_equal(address_of(DECODE("\x64\x48\x8b\x04\x25\x28\0\0\0")), 0);
}

TEST(what_is_no_instruction_has_no_size)
{
    assert_int_equal(DECODE("").size, 0);
    assert_int_equal(DECODE("\x06").size, 0);
    assert_int_equal(DECODE("\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x90").size,
                     15);
    assert_int_equal(
        DECODE("\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x66\x90").size, 0);
}

int main(__attribute__((unused)) int argc, char **argv)
{
    files = argv + 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lengths_and_memory_operands_are_those_of_objdump),
        cmocka_unit_test(an_operand_has_its_address),
        cmocka_unit_test(what_is_no_instruction_has_no_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void)
{
    puts("the x86-64 decoder is not built for this CPU");
}
#endif
