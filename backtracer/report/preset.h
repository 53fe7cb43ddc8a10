/*
 * What the options mean for one format on one output. One set of options may serve several
 * outputs, so whoever holds them keeps them as they were given.
 */
#pragma once

#include <stdbool.h>

#include "protocol/options.h"

/* In the result nothing is left to `auto`, `preset` or `tty`, and `format` is the one given. */
struct options preset_resolve(const struct options *given, enum option_format format,
                              bool to_terminal);
