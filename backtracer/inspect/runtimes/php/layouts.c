#include "backtracer/inspect/runtimes/php/layouts.h"

#include <string.h>

#include "backtracer/base/macros.h"

/* From print-layout, but for 8.3, which was counted from its declarations. */
static const struct php_layout layouts[] = {
    {"API20200930,NTS", 488, 888, 880, 68, 72, 144, 56, 152},  /* 8.0 */
    {"API20210902,NTS", 488, 888, 880, 68, 72, 144, 56, 152},  /* 8.1 */
    {"API20220829,NTS", 488, 888, 880, 80, 88, 152, 56, 152},  /* 8.2 */
    {"API20230831,NTS", 488, 888, 880, 76, 80, 144, 56, 152},  /* 8.3 */
    {"API20240924,NTS", 488, 960, 952, 96, 104, 168, 56, 152}, /* 8.4 */
    {"API20250925,NTS", 512, 984, 976, 96, 104, 168, 56, 152}, /* 8.5 */
};

const struct php_layout *php_layout_for(const char *build_id)
{
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        if (strcmp(layouts[i].build_id, build_id) == 0)
            return &layouts[i];
    }
    return NULL;
}
