#include "runtime-hook/sys/filters.h"

#include <stdatomic.h>

#include "runtime-hook/sys/sys.h"

/* An instruction's code is a class, and above that an operation or a mode. */
enum {
    CLASS_BITS = 7,
    CLASS_LOAD = 0,
    CLASS_LOAD_INDEX,
    CLASS_STORE,
    CLASS_STORE_INDEX,
    CLASS_ARITHMETIC,
    CLASS_JUMP,
    CLASS_RETURN,
    CLASS_TRANSFER,
    OPERAND_IS_INDEX = 8,
    RETURNS_ACCUMULATOR = 0x10,
    TRANSFER_TO_ACCUMULATOR = 8,
    MODE_DATA = 2,
    MODE_SCRATCH = 6,
    MODE_LENGTH = 8,
    WORD_COUNT = 16, /* of the call's description, and of scratch memory */
};

enum {
    ACTION_KILL = 0,
    ACTION_ERRNO = 0x0005,
    ACTION_LOG = 0x7ffc,
    ACTION_ALLOW = 0x7fff
};

#define AUDIT_64_BIT_LITTLE_ENDIAN 0xc0000000

_Atomic(struct filter *) filters_latest;

struct filter *filter_copy(const struct filter_program *program)
{
    struct filter *filter =
        sys_map_zeros(sizeof *filter + program->length * sizeof *filter->instructions);
    if (filter) {
        filter->earlier = filters_latest;
        filter->length = program->length;
        for (size_t i = 0; i < program->length; i++)
            filter->instructions[i] = program->instructions[i];
    }
    return filter;
}

void filters_add(struct filter *filter)
{
    while (!atomic_compare_exchange_weak(&filters_latest, &filter->earlier, filter))
        continue;
}

static uint32_t calculate(unsigned operation, uint32_t left, uint32_t right)
{
    const uint32_t results[] = {
        left + right,
        left - right,
        left * right,
        right ? left / right : 0,
        left | right,
        left & right,
        left << right % 32,
        left >> right % 32,
        -left,
        0,
        left ^ right,
    };
    return operation < sizeof results / sizeof *results ? results[operation] : 0;
}

static bool holds(unsigned condition, uint32_t left, uint32_t right)
{
    const bool results[] = {left == right, left > right, left >= right, left & right};
    return results[(condition - 1) % sizeof results];
}

/* The kernel has not checked the program yet, so nothing here may trust an index. */
static uint32_t run(const struct filter *filter, const uint32_t data[WORD_COUNT])
{
    uint32_t scratch[WORD_COUNT] = {0};
    uint32_t registers[2] = {0}; /* the accumulator and the index, as the classes number them */
    for (size_t at = 0; at < filter->length; at++) {
        const struct filter_instruction *step = &filter->instructions[at];
        unsigned class = step->code & CLASS_BITS;
        unsigned operation = step->code >> 4;
        uint32_t operand = step->code & OPERAND_IS_INDEX ? registers[1] : step->constant;
        if (class <= CLASS_LOAD_INDEX)
            registers[class] = operation == MODE_DATA      ? data[step->constant / 4 % WORD_COUNT]
                               : operation == MODE_SCRATCH ? scratch[step->constant % WORD_COUNT]
                               : operation == MODE_LENGTH  ? WORD_COUNT * sizeof *data
                                                           : step->constant;
        else if (class <= CLASS_STORE_INDEX)
            scratch[step->constant % WORD_COUNT] = registers[class - CLASS_STORE];
        else if (class == CLASS_ARITHMETIC)
            registers[0] = calculate(operation, registers[0], operand);
        else if (class == CLASS_JUMP && !operation)
            at += step->constant;
        else if (class == CLASS_JUMP)
            at +=
                holds(operation, registers[0], operand) ? step->jump_if_true : step->jump_if_false;
        else if (class == CLASS_RETURN)
            return (step->code & RETURNS_ACCUMULATOR ? registers[0] : step->constant) >> 16;
        else
            registers[operation != TRANSFER_TO_ACCUMULATOR] =
                registers[operation == TRANSFER_TO_ACCUMULATOR];
    }
    return filter->length ? ACTION_KILL : ACTION_ALLOW;
}

enum verdict filters_judge(const struct filter *filter, const struct system_call *call)
{
    union {
        struct {
            uint32_t number;
            uint32_t architecture;
            uintptr_t pc;
            long arguments[6];
        } fields;
        uint32_t words[WORD_COUNT];
    } data = {
        {call->number, arch_elf_machine | AUDIT_64_BIT_LITTLE_ENDIAN, (uintptr_t)arch_syscall}};
    __builtin_memcpy(data.fields.arguments, call->arguments, sizeof call->arguments);

    enum verdict verdict = VERDICT_ALLOWS;
    for (; filter; filter = filter->earlier) {
        uint32_t action = run(filter, data.words);
        if (action == ACTION_ERRNO)
            verdict = VERDICT_FAILS;
        else if (action != ACTION_ALLOW && action != ACTION_LOG)
            return VERDICT_KILLS;
    }
    return verdict;
}
