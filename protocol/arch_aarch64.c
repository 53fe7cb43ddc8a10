#include "protocol/arch_aarch64.h"

#include <stdbool.h>
#include <stddef.h>

#define CHECK_FOR_ERROR UINT32_C(0xb140041f) /* cmn x0, #4096 */
#define MOV_X0_X0 UINT32_C(0xaa0003e0)

enum {
    REGISTER_BITS = 31,
    SOURCE_SHIFT = 16,
    SECOND_TARGET_SHIFT = 10,
    LAST_CALL_REGISTER = 8,
    FIRST_PRESERVED_REGISTER = 19,
    LAST_PRESERVED_REGISTER = 28,
};

static bool is_x1_to_x8(uint32_t field)
{
    return (field & REGISTER_BITS) - 1 < LAST_CALL_REGISTER;
}

/* Whether it is a mov, or a load from the stack, that sets up some other part of the call. */
static bool sets_another_argument(uint32_t code)
{
    bool is_move = (code & 0x7fe0ffe0) == 0x2a0003e0 || (code & 0x3f800000) == 0x12800000;
    bool is_load = (code & 0xbfc003e0) == 0xb94003e0;
    bool is_pair = (code & 0xffc003e0) == 0xa94003e0 && is_x1_to_x8(code >> SECOND_TARGET_SHIFT);
    return (is_move || is_load || is_pair) && is_x1_to_x8(code);
}

/* Either it checks the result at once, or it saves that and calls to turn cancellation off. */
static bool ends_as_glibc_does(const uint32_t *after)
{
    bool saves_result = (after[0] & ~(uint32_t)REGISTER_BITS) == MOV_X0_X0;
    bool then_calls = (after[1] & 0xffe0ffff) == 0x2a0003e0 && after[2] >> 26 == 0x25;
    return after[0] == CHECK_FOR_ERROR || (saves_result && then_calls);
}

unsigned call_site_argument_register(const struct call_site *site)
{
    /* Other code might jump into the middle of the sequence, with another x0. */
    if (!ends_as_glibc_does(site->after))
        return 0;
    size_t at = sizeof site->before / sizeof *site->before - 1;
    while (at && sets_another_argument(site->before[at]))
        at--;
    unsigned source = site->before[at] >> SOURCE_SHIFT & REGISTER_BITS;
    bool is_kept = source >= FIRST_PRESERVED_REGISTER && source <= LAST_PRESERVED_REGISTER;
    return is_kept && site->before[at] == (MOV_X0_X0 | source << SOURCE_SHIFT) ? source : 0;
}
