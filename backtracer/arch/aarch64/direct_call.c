#include "backtracer/arch/direct_call.h"

#include <string.h>

enum {
    BL_OPCODE = 0x25,
    DISTANCE_BITS = 26 /* signed, and in instructions */
};

uint64_t direct_call_target(const uint8_t *code, size_t size, uint64_t end)
{
    uint32_t word;
    if (size < sizeof word)
        return 0;
    memcpy(&word, code + size - sizeof word, sizeof word);
    if (word >> DISTANCE_BITS != BL_OPCODE)
        return 0;
    uint64_t sign = UINT64_C(1) << (DISTANCE_BITS - 1);
    uint64_t distance = ((word & (2 * sign - 1)) ^ sign) - sign;
    return end + (distance - 1) * sizeof word;
}
