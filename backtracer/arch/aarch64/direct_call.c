#include "backtracer/arch/direct_call.h"

#include <stdbool.h>
#include <string.h>

enum {
    B_OPCODE = 0x05,
    BL_OPCODE = 0x25,
    DISTANCE_BITS = 26 /* signed, and in instructions */
};

static const uint32_t bti_c = 0xd503245f;

static uint64_t branch_target(const uint8_t *code, bool may_link, uint64_t address)
{
    uint32_t word;
    memcpy(&word, code, sizeof word);
    uint32_t opcode = word >> DISTANCE_BITS;
    if (opcode != B_OPCODE && !(may_link && opcode == BL_OPCODE))
        return 0;
    uint64_t sign = UINT64_C(1) << (DISTANCE_BITS - 1);
    return address + (((word & (2 * sign - 1)) ^ sign) - sign) * sizeof word;
}

uint64_t direct_call_target(const uint8_t *code, size_t size, uint64_t end)
{
    return size < 4 ? 0 : branch_target(code + size - 4, true, end - 4);
}

uint64_t direct_jump_target(const uint8_t *code, size_t size, uint64_t start)
{
    size_t at = size > 4 && memcmp(code, &bti_c, 4) == 0 ? 4 : 0;
    return size - at < 4 ? 0 : branch_target(code + at, false, start + at);
}
