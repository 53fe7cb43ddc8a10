#include "backtracer/base/units.h"

#include <bsd/libutil.h>
#include <bsd/stdlib.h>

#include "backtracer/base/macros.h"

struct size_text size_text(uint64_t bytes)
{
    struct size_text size = {0};
    humanize_number(size.text, sizeof "999 KiB", (int64_t)MIN(bytes, INT64_MAX), "B", HN_AUTOSCALE,
                    HN_DECIMAL | HN_IEC_PREFIXES);
    return size;
}
