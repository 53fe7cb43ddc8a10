/* Reads the kernel's text files, for code that may not call libc. */
#pragma once

#include <stdint.h>

/* What follows the first `label` in `text`, or "". */
const char *text_after(const char *text, const char *label);

/* The number that `text` starts with, or 0. Hex digits are lower case. */
uint64_t text_number(const char *text, unsigned base);
