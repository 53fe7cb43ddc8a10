#include "backtracer/inspect/runtimes/ruby/layout.h"

#include <string.h>

#include "backtracer/base/macros.h"

static const struct ruby_layout layouts[] = {
    {"3.1.", 64, 120, 168, 40, 352, 169, 8, 0x34, .has_length_in_flags = true},
    {"3.2.", 64, 112, 160, 48, 304, 169, 4, 0x24},
    {"3.3.", 56, 112, 160, 48, 432, 169, 4, 0x24},
    {"3.4.", 56, 112, 160, 48, 448, 170, 4, 0x24, .merges_rescue_frames = true},
    {"4.0.", 56, 112, 168, 48, 448, 171, 4, 0x24, .merges_rescue_frames = true,
     .hides_internal_files = true},
};

const struct ruby_layout *ruby_layout_for(const char *version)
{
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        if (strncmp(version, layouts[i].version, strlen(layouts[i].version)) == 0)
            return &layouts[i];
    }
    return NULL;
}
