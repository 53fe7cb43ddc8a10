#include "backtracer/arch/flow.h"

#include "backtracer/arch/aarch64/decode.h"

const int flow_arguments[FLOW_ARGUMENTS] = {0, 1, 2, 3, 4, 5};

struct flow flow_decode(const uint8_t *code, size_t size, uint64_t address)
{
    (void)code;
    (void)address;
    return (struct flow){size < INSTRUCTION_SIZE ? 0 : INSTRUCTION_SIZE, FLOW_UNKNOWN,
                         .target_register = FLOW_NO_REGISTER, .divisor = FLOW_NO_REGISTER};
}
