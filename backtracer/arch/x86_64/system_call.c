#include "backtracer/arch/system_call.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "backtracer/arch/arch.h"
#include "backtracer/arch/x86_64/decode.h"
#include "backtracer/base/macros.h"

enum {
    SYSCALL_SIZE = 2,
    CALL_SIZE = 5,
    /* Results that only a tracer sees. */
    RESTART_FIRST = 512,
    RESTART_LAST = 516,
    NUMBER_MAX = 1024,
    ARGUMENT_SETUP_MAX = 32,
    LIBC_SIZE_MAX = 1 << 21,
};

static bool is_syscall(struct page_cache *memory, uint64_t address)
{
    return decode_at(memory, address).opcode == MAP_0F + 0x05;
}

static int64_t as_number(uint64_t value)
{
    return value < NUMBER_MAX ? (int64_t)value : CALL_NUMBER_UNKNOWN;
}

static int64_t number_at(struct page_cache *memory, uint64_t address)
{
    uint64_t value;
    return page_cache_read_word(memory, address, &value) ? as_number(value) : CALL_NUMBER_UNKNOWN;
}

/*
 * musl, and glibc from 2.41, make every call that can be cancelled through one routine. Its caller
 * passes the number from a register that a call preserves, or from the stack.
 */
static int64_t number_from_caller(struct page_cache *memory, const struct registers *registers)
{
    uint64_t sp = registers->values[RSP];
    uint64_t caller, outer;
    uint8_t code[ARGUMENT_SETUP_MAX + CALL_SIZE];
    if (!page_cache_read_word(memory, sp, &caller) ||
        !page_cache_read(memory, caller - sizeof code, code, sizeof code))
        return CALL_NUMBER_UNKNOWN;
    for (size_t i = ARGUMENT_SETUP_MAX; i-- > 0;) {
        const uint8_t *at = code + i;
        /* mov %r12,%rsi, and likewise up to %r15 */
        if (memcmp(at, "\x4c\x89", 2) == 0 && (at[2] & ~0x18) == 0xe6) {
            int source = R12 + (at[2] >> 3 & 3);
            return registers_has(registers, (uint64_t)source) ? as_number(registers->values[source])
                                                              : CALL_NUMBER_UNKNOWN;
        }
        /* mov N(%rsp),%rsi. The first argument on the stack lies just above a return into libc. */
        if (memcmp(at, "\x48\x8b\x74\x24", 4) == 0)
            return page_cache_read_word(memory, sp + at[4], &outer) &&
                           outer - caller + LIBC_SIZE_MAX < UINT64_C(2) * LIBC_SIZE_MAX
                       ? number_at(memory, sp + at[4] + sizeof outer)
                       : CALL_NUMBER_UNKNOWN;
    }
    return CALL_NUMBER_UNKNOWN;
}

int64_t system_call_number_in_code(struct page_cache *memory, const struct registers *registers)
{
    uint64_t pc = registers->values[RIP];
    uint64_t instruction = is_syscall(memory, pc) ? pc : pc - SYSCALL_SIZE;
    uint8_t code[9];
    if (!is_syscall(memory, instruction) ||
        !page_cache_read(memory, instruction - sizeof code, code, sizeof code))
        return CALL_NUMBER_UNKNOWN;
    const uint8_t *end = code + sizeof code;
    if (memcmp(end - 5, "\x4c\x89\x5c\x24", 4) == 0) /* mov %r11,N(%rsp) */
        return number_from_caller(memory, registers);
    if (memcmp(end - 5, "\x48\x8b\x44\x24", 4) == 0) /* mov N(%rsp),%rax */
        return number_at(memory, registers->values[RSP] + (uint64_t)(int8_t)end[-1]);
    if (memcmp(end - 4, "\x8b\x7c\x24", 3) == 0) /* mov N(%rsp),%edi */
        end -= 4;
    if (end[-5] == 0xb8 && !end[-2] && !end[-1]) /* mov $N,%eax */
        return as_number(end[-4] | (unsigned)end[-3] << 8);
    return memcmp(end - 2, "\x31\xc0", 2) == 0 ? SYS_read : CALL_NUMBER_UNKNOWN;
}

bool system_call_interrupted(struct page_cache *memory, const struct registers *registers,
                             struct interrupted_call *found)
{
    const uint64_t *values = registers->values;
    /* The instruction leaves its own return address in rcx. */
    uint64_t end = values[RCX];
    uint64_t error = -values[RAX];
    bool is_rewound = end == values[RIP] + SYSCALL_SIZE;
    bool has_failed =
        end == values[RIP] && (error == EINTR || (error >= RESTART_FIRST && error <= RESTART_LAST));
    if (!(is_rewound || has_failed) || !is_syscall(memory, end - SYSCALL_SIZE))
        return false;
    *found = (struct interrupted_call){
        {is_rewound ? as_number(values[RAX]) : CALL_NUMBER_UNKNOWN, .sp = values[RSP], .pc = end}};
    for (size_t i = 0; i < COUNT_OF(found->call.arguments); i++)
        found->call.arguments[i] = values[arch.call_arguments[i]];
    return true;
}
