#include "backtracer/arch/direct_call.h"

#include <string.h>

enum {
    CALL_OPCODE = 0xe8,
    JUMP_OPCODE = 0xe9,
    SHORT_JUMP_OPCODE = 0xeb
};

uint64_t direct_call_target(const uint8_t *code, size_t size, uint64_t end)
{
    int32_t distance;
    if (size <= sizeof distance)
        return 0;
    uint8_t opcode = code[size - sizeof distance - 1];
    if (opcode != CALL_OPCODE && opcode != JUMP_OPCODE)
        return direct_jump_target(code + size - 2, 2, end - 2);
    memcpy(&distance, code + size - sizeof distance, sizeof distance);
    return end + (uint64_t)(int64_t)distance;
}

uint64_t direct_jump_target(const uint8_t *code, size_t size, uint64_t start)
{
    static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
    size_t at =
        size > sizeof endbr64 && memcmp(code, endbr64, sizeof endbr64) == 0 ? sizeof endbr64 : 0;
    if (size - at >= 2 && code[at] == SHORT_JUMP_OPCODE)
        return start + at + 2 + (uint64_t)(int64_t)(int8_t)code[at + 1];
    int32_t distance;
    if (size - at <= sizeof distance || code[at] != JUMP_OPCODE)
        return 0;
    memcpy(&distance, code + at + 1, sizeof distance);
    return start + at + 1 + sizeof distance + (uint64_t)(int64_t)distance;
}
