/* A stub is: [bti c]; adrp x16; ldr x17, [x16]; [add x16]; [autia1716]; br x17; [nop]. */
#include "backtracer/arch/plt.h"

#include <stdbool.h>
#include <string.h>

enum {
    INSTRUCTION_SIZE = 4,
    STUB_INSTRUCTIONS_MAX = 6
};

static const uint32_t bti_c = 0xd503245f;

static uint32_t instruction_at(const struct plt_section *section, size_t offset)
{
    uint32_t instruction = 0;
    if (offset < section->size && section->size - offset >= sizeof instruction)
        memcpy(&instruction, section->bytes + offset, sizeof instruction);
    return instruction;
}

static bool is_adrp_x16(uint32_t instruction)
{
    return (instruction & 0x9f00001f) == 0x90000010;
}

static struct plt_stub read_stub(const struct plt_section *section, size_t offset)
{
    uint32_t adrp = instruction_at(section, offset);
    uint32_t load = instruction_at(section, offset + INSTRUCTION_SIZE);
    if ((load & 0xffc003ff) != 0xf9400211)
        return (struct plt_stub){0};
    const uint64_t sign = 1 << 20;
    uint64_t pages = (((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3)) ^ sign) - sign;
    uint64_t address = section->address + offset;
    uint64_t slot = ((address >> 12) + pages) << 12 | (load >> 10 & 0x1ff) << 3;
    bool is_marked = instruction_at(section, offset - INSTRUCTION_SIZE) == bti_c;
    return (struct plt_stub){PLT_BY_SLOT, slot, address - (is_marked ? INSTRUCTION_SIZE : 0)};
}

struct plt_stub plt_stub_at(const struct plt_section *section, size_t offset)
{
    offset -= offset % INSTRUCTION_SIZE;
    if (instruction_at(section, offset) == bti_c)
        offset += INSTRUCTION_SIZE;
    for (int i = 0; i < STUB_INSTRUCTIONS_MAX; i++, offset -= INSTRUCTION_SIZE) {
        if (is_adrp_x16(instruction_at(section, offset)))
            return read_stub(section, offset);
    }
    return (struct plt_stub){0};
}
