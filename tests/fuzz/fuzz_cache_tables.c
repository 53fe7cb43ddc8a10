/* The input is what a cache entry holds once its checksums have matched: every table at once. */
#include "backtracer/symbols/cache/cache_entry.h"
#include "backtracer/symbols/dwarf/range_table.h"
#include "tests/fuzz/fuzz.h"

static void follow_ranges(struct reader table, uint8_t *bytes, size_t size)
{
    struct address_list addresses = fuzz_addresses();
    struct offset_list branches = {0};
    bool is_listed = range_table_find_branches(table, 0, &addresses, &branches);
    REQUIRE(branches.count <= (is_listed ? table.left / sizeof(struct range_row) : 0));
    free(branches.offsets);

    struct section section = {.bytes = bytes, .size = size};
    CLEANUP(line_table_deinit) struct line_table lines;
    struct line_position positions[FUZZ_ADDRESS_COUNT] = {0};
    if (line_table_init(&lines, (struct line_sections){&section, &section, &section}, table.left))
        range_table_locate_lines(table, 0, &lines, &addresses, positions);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE uint8_t *bytes = fuzz_copy(data, size);
    struct reader all = reader_over(bytes, size);
    struct cache_entry entry = {.contents = all, .directory = all};
    for (enum cache_role role = CACHE_DEBUG_FILE; role <= CACHE_SPLIT_FILE; role++) {
        CLEANUP(elf_file_close) struct elf_file member = {0};
        if (cache_entry_member(&entry, role, 0, &member))
            fuzz_touch(member.path);
    }
    /* Two rows, and then the line program that they point into. */
    follow_ranges(reader_over(bytes, MIN(size, 2 * sizeof(struct range_row))), bytes, size);
    return 0;
}
