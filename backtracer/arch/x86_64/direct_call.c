#include "backtracer/arch/direct_call.h"

#include <string.h>

enum {
    CALL_OPCODE = 0xe8
};

uint64_t direct_call_target(const uint8_t *code, size_t size, uint64_t end)
{
    int32_t distance;
    if (size <= sizeof distance || code[size - sizeof distance - 1] != CALL_OPCODE)
        return 0;
    memcpy(&distance, code + size - sizeof distance, sizeof distance);
    return end + (uint64_t)(int64_t)distance;
}
