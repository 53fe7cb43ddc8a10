/* The verdict on a number that was read back. A report shows all that its writer let it have. */
#pragma once

#include "backtracer/base/json/tree.h"
#include "backtracer/report/verdict.h"

/* `object` is a signal, a register or a frame. */
static inline struct verdict verdict_read(struct json *object)
{
    const char *withheld = json_string_of(object, "withheld");
    return (struct verdict){!withheld, withheld, json_string_of(object, "poison")};
}
