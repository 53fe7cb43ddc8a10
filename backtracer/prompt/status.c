#include "backtracer/prompt/status.h"

#include <string.h>

#include "backtracer/base/alloc.h"

enum {
    STATUS_MAX = 1 << 20
};

uint64_t status_number(struct target *target, const char *field, int base)
{
    AUTO_BUFFER struct buffer status = {0};
    target_read_proc(target, "status", &status, STATUS_MAX);
    AUTO_FREE char *label = alloc_format("\n%s:", field);
    const char *found = strstr(buffer_text(&status), label);
    return found ? strtoull(found + strlen(label), NULL, base) : 0;
}
