/* What the dynamic linker makes of an entry in LD_PRELOAD. The bundle has its own loader.c. */
#pragma once

#include <stdbool.h>

bool loader_accepts(const char *entry);
