/* sigaction() and its older relatives: they keep crash/dispatch.h in place, and out of sight. */
#pragma once

#include <stdint.h>

void dispositions_init(uint64_t signals);
