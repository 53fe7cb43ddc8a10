/* The patterns that allocators, compilers and programmers put where no valid value is. */
#pragma once

#include <stdint.h>

/* The name of the pattern that `value` is, or is a field's offset away from. Or NULL. */
const char *poison_name(uint64_t value);
