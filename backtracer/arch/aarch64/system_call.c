#include "backtracer/arch/system_call.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>

#include "backtracer/arch/arch.h"
#include "protocol/arch_aarch64.h"

enum {
    NUMBER_REGISTER = 8
};

#define MOVZ_TO_X8 UINT32_C(0x52800008)
#define MOVZ_FIXED_BITS UINT32_C(0x7fe0001f)

static uint32_t word_at(struct page_cache *memory, uint64_t address)
{
    uint32_t word;
    return page_cache_read(memory, address, &word, sizeof word) ? word : 0;
}

int64_t system_call_number_in_code(struct page_cache *memory, const struct registers *registers)
{
    uint64_t pc = registers->values[arch.pc];
    uint64_t instruction = word_at(memory, pc) == SVC_0 ? pc : pc - sizeof SVC_0;
    uint32_t before = word_at(memory, instruction - sizeof SVC_0);
    return word_at(memory, instruction) == SVC_0 && (before & MOVZ_FIXED_BITS) == MOVZ_TO_X8
               ? (int64_t)(before >> 5 & UINT16_MAX)
               : CALL_NUMBER_UNKNOWN;
}

bool system_call_interrupted(struct page_cache *memory, const struct registers *registers,
                             struct interrupted_call *found)
{
    const uint64_t *x = registers->values;
    bool is_rewound = word_at(memory, x[arch.pc]) == SVC_0;
    uint64_t end = x[arch.pc] + (is_rewound ? sizeof SVC_0 : 0);
    if (!is_rewound && (x[0] != (uint64_t)-EINTR || word_at(memory, end - sizeof SVC_0) != SVC_0))
        return false;
    *found = (struct interrupted_call){{(int32_t)x[NUMBER_REGISTER], .sp = x[arch.sp], .pc = end}};
    memcpy(found->call.arguments, x, sizeof found->call.arguments);
    if (is_rewound)
        return true;
    struct call_site site;
    unsigned copy =
        page_cache_read(memory, end - offsetof(struct call_site, after), &site, sizeof site)
            ? call_site_argument_register(&site)
            : 0;
    found->call.arguments[0] = copy ? x[copy] : 0;
    found->lacks_first_argument = !copy;
    return true;
}
