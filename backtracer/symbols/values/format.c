/* Turns a located value into text. */
#include <dwarf.h>
#include <inttypes.h>

#include "backtracer/symbols/variables/types.h"
#include "backtracer/symbols/variables/value.h"

bool value_format(struct buffer *text, const struct value *value,
                  const struct value_context *context)
{
    struct dwarf_entry type = value->type;
    uint64_t size = type_size(type), number = 0;
    if (!type_peel(&type) || !size || size > sizeof number ||
        !value_read(value, context, 0, &number, size))
        return false;
    uint64_t sign = UINT64_C(1) << (size * 8 - 1);
    uint64_t encoding = dwarf_entry_number(&type, DW_AT_encoding, 0);
    if (encoding == DW_ATE_signed)
        buffer_format(text, "%" PRId64, (int64_t)((number ^ sign) - sign));
    else
        buffer_format(text, encoding == DW_ATE_unsigned ? "%" PRIu64 : "0x%" PRIx64, number);
    return true;
}

void type_name_format(struct buffer *text, struct dwarf_entry variable,
                      const struct value_context *context)
{
    (void)context;
    struct dwarf_entry type;
    const char *name = type_of(variable, &type) ? dwarf_entry_name(type) : NULL;
    buffer_add(text, name ? name : "?");
}
