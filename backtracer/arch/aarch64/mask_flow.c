#include "backtracer/arch/aarch64/mask_flow.h"

#include "backtracer/arch/aarch64/decode.h"

static uint32_t low_bits(unsigned count)
{
    return count < 32 ? (UINT32_C(1) << count) - 1 : UINT32_MAX;
}

struct flow_mask mask_of_bitfield(uint32_t code)
{
    int reg = (int)field(code, 0, 5);
    unsigned rotation = field(code, 16, 6), top = field(code, 10, 6);
    bool is_from_middle = top >= rotation;
    unsigned start = is_from_middle ? 0 : (field(code, 31, 1) ? 64 : 32) - rotation;
    uint32_t ones = low_bits(top + 1 - (is_from_middle ? rotation : 0));
    if (field(code, 29, 1))
        return (struct flow_mask){reg, 0, start < 32 ? ~(ones << start) : 0};
    return (struct flow_mask){reg, rotation,
                              is_from_middle && reg == (int)field(code, 5, 5) ? ones : 0};
}

struct flow_mask mask_of_logical(uint32_t code)
{
    int reg = (int)field(code, 0, 5);
    unsigned width = field(code, 22, 1) ? 64 : 32, count = field(code, 10, 6) + 1;
    unsigned rotation = field(code, 16, 6) % width;
    if (field(code, 29, 1) != field(code, 30, 1) || count >= width || reg != (int)field(code, 5, 5))
        return (struct flow_mask){0};
    uint64_t ones = (UINT64_C(1) << count) - 1;
    return (struct flow_mask){reg, 0,
                              (uint32_t)(ones >> rotation | ones << (width - rotation) % width)};
}
