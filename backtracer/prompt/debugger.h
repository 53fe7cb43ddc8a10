/* Lends the terminal to gdb, attached to the crashed process. */
#pragma once

#include "backtracer/prompt/terminal.h"

/* Returns when gdb has ended. If it could not start or may not attach, `problem` says why. */
void debugger_run(const struct terminal *terminal, struct buffer *problem);
