/* Runs a handler of the program's on the stack, and with the mask, that it would have without us.
 */
#pragma once

#include "runtime-hook/signals/dispatch.h"

/* If that stack has no room, the tail call is the death that the kernel would have given. */
struct tail_call program_handler_prepare(const struct arrival *arrival);

bool program_handler_looks_like_go(const struct program_action *action);
