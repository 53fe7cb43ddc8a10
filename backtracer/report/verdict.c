#include "backtracer/report/verdict.h"

const char *verdict_withheld(const struct verdict *verdict)
{
    if (verdict->is_shown)
        return NULL;
    return verdict->description ? verdict->description : "a value that was not examined";
}

void verdict_format(struct buffer *into, const struct verdict *verdict, uint64_t number)
{
    if (!verdict->is_shown) {
        buffer_format(into, "<%s>", verdict_withheld(verdict));
        return;
    }
    buffer_add_number(into, "0x", number, 16);
    if (verdict->poison)
        buffer_format(into, " (%s)", verdict->poison);
}
