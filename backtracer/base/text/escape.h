/* Makes the target's bytes into text. A byte that is not safe to show becomes \xNN. */
#pragma once

#include "backtracer/base/buffer.h"

void escape_for_terminal(struct buffer *into, const char *bytes);

/* Leaves the control characters that JSON has escapes of its own for. */
void escape_for_json(struct buffer *into, const char *bytes);
