/* Runs a handler of the program's on the stack, and with the mask, that it would have without us.
 */
#pragma once

#include "runtime-hook/signals/dispatch.h"

/* If that stack has no room, the landing is the death that the kernel would have given. */
struct landing program_handler_land(const struct arrival *arrival);

bool program_handler_looks_like_go(const struct program_action *action);
