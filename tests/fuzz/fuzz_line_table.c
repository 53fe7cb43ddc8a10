/* The input is .debug_line, and serves as both of its string sections too. */
#include "backtracer/symbols/dwarf/line_table.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE uint8_t *bytes = fuzz_copy(data, size);
    struct section section = {.bytes = bytes, .size = size};
    CLEANUP(line_table_deinit) struct line_table table;
    if (!line_table_init(&table, (struct line_sections){&section, &section, &section}, 0))
        return 0;

    struct address_list addresses = fuzz_addresses();
    struct line_position positions[FUZZ_ADDRESS_COUNT] = {0};
    line_table_locate(&table, &addresses, positions);
    CLEANUP(arena_deinit) struct arena arena = {0};
    for (size_t i = 0; i < addresses.count; i++) {
        if (positions[i].is_known)
            fuzz_touch(line_table_path(&table, positions[i].file, "/build", &arena));
    }
    return 0;
}
