/* Quantities as people read them. */
#pragma once

#include <stdint.h>

struct size_text {
    char text[16];
};

/* Such as "512 B", "132 KiB" or "8.0 MiB". */
struct size_text size_text(uint64_t bytes);
