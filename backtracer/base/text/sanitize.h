/*
 * Hides who ran or built a program, in every path that a text holds. $HOME becomes ~. The name
 * after /home/ or /Users/ becomes <user>, as does our own user's name in any directory's name.
 */
#pragma once

#include "backtracer/base/buffer.h"

void sanitize_paths(struct buffer *into, const char *text);
