/* The input is a symbol's name, in any language's mangling. */
#include "backtracer/base/alloc.h"
#include "backtracer/symbols/elf/symbol_name.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer name = {0};
    AUTO_BUFFER struct buffer text = {0};
    buffer_append(&name, data, size);
    symbol_name_format(&text, buffer_text(&name), true);
    REQUIRE(text.length <= SYMBOL_NAME_MAX + strlen("..." SYMBOL_STUB_SUFFIX));
    return 0;
}
