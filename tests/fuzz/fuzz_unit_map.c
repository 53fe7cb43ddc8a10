/* The input is .debug_info, and serves as .debug_abbrev too. */
#include "backtracer/symbols/dwarf/unit_map.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE uint8_t *bytes = fuzz_copy(data, size);
    struct section info = {.bytes = bytes, .size = size}, abbreviations = info;
    struct unit_map map = {.info = &info, .abbreviations = &abbreviations};
    for (size_t i = 0; unit_map_reach(&map, i); i++) {
        struct unit *unit = &map.units[i];
        REQUIRE(unit->size > 0 && unit->offset < size && unit->size <= size - unit->offset);
        REQUIRE(unit_map_find(&map, unit->offset + unit->size - 1) == unit);
        if (i % 2)
            unit_map_show(&map, unit, UNIT_ROOT_ONLY);
    }
    for (size_t i = 0; i < map.count; i++)
        unit_map_show(&map, &map.units[i], UNIT_WHOLE);
    REQUIRE(!unit_map_find(&map, size));
    free(map.units);
    return 0;
}
