/* The input is /proc/PID/maps. */
#include "backtracer/target/memory/memory_map.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(memory_map_deinit) struct memory_map map = {0};
    char *text = fuzz_text(data, size);
    memory_map_parse(&map, text);
    free(text);
    for (size_t i = 0; i < map.count; i++) {
        const struct mapping *mapping = &map.mappings[i];
        REQUIRE(mapping->start < mapping->end);
        REQUIRE(i == 0 || mapping[-1].end <= mapping->start);
        REQUIRE(memory_map_find(&map, mapping->start) == mapping);
        REQUIRE(memory_map_find(&map, mapping->end) != mapping);
        fuzz_touch(mapping->path);
    }
    return 0;
}
