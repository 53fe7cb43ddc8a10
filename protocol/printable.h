/*
 * Which bytes from a target may be shown as they are. The C library cannot say: its verdict needs
 * a UTF-8 locale, which a bare container lacks and a signal handler may not load.
 */
#pragma once

#include <stddef.h>

/*
 * The length of the character that starts `text`, or 0 unless it is valid UTF-8 that can neither
 * control a terminal, break a line nor reorder one.
 */
size_t printable_length(const char *text);
