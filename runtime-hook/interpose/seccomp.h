/* prctl() and syscall(), through which a program installs its seccomp filters. */
#pragma once

#include <stdint.h>

/* Gives up whatever the hook could not do safely without these calls: CALL_BITs of sandbox.h. */
void seccomp_adapt_to(uint64_t refused_calls);
