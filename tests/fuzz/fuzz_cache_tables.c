/*
 * The input is each part of a cache entry in turn: a packed or a filtered block, every table once
 * its checksums have matched, and the DWARF that `index` scans.
 */
#include <sys/mman.h>

#include "backtracer/base/guard.h"
#include "backtracer/symbols/cache/cache_entry.h"
#include "backtracer/symbols/cache/checked_map.h"
#include "backtracer/symbols/dwarf/range_table.h"
#include "backtracer/symbols/index/field_scan.h"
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
        range_table_locate_lines(table, reader_over(bytes, size), 0, &lines, &addresses, positions);
}

static void follow_unit_headers(struct reader all)
{
    AUTO_FREE uint8_t *bytes = fuzz_copy(all.at, all.left);
    struct section info = {.bytes = bytes, .size = all.left}, abbreviations = info;
    struct unit_map map = {.info = &info, .abbreviations = &abbreviations, .headers = all};
    for (size_t i = 0; unit_map_reach(&map, i); i++) {
        if (i % 3 == 2)
            unit_map_show(&map, &map.units[i], UNIT_ROOT_ONLY);
    }
    for (size_t i = map.count; i > 0; i--)
        unit_map_show(&map, &map.units[i - 1], UNIT_WHOLE);
    free(map.units);
}

/* Whatever the scan makes of the bytes, they must come back as they were. */
static void filter_and_undo(struct reader all)
{
    enum {
        BLOCK_SIZE = 61
    };
    struct reader info = all, abbreviations = reader_take(&info, MIN(all.left, 64));
    struct field_scan *scan = field_scan_create(info, abbreviations);
    for (struct reader block; (block = reader_take(&all, MIN(all.left, BLOCK_SIZE))).at;) {
        struct delta_field fields[BLOCK_SIZE / DELTA_FIELD_SIZE];
        uint8_t filtered[DELTA_GROWTH_MAX * BLOCK_SIZE], undone[BLOCK_SIZE];
        size_t count = field_scan_block(scan, block.at, block.left, fields);
        size_t size = delta_filter_apply(block, fields, count, filtered);
        REQUIRE(delta_filter_undo(reader_over(filtered, size), undone, block.left));
        REQUIRE(memcmp(undone, block.at, block.left) == 0);
        delta_filter_undo(block, undone, sizeof undone);
    }
    field_scan_destroy(scan);
}

static void open_all(void *map)
{
    checked_map_open_all(map);
}

/* The input is a row and its frame. A packed part is too large to be worth mutating whole. */
static void inflate_blocks(struct reader all)
{
    enum {
        ROW_COUNT = CACHE_PLAIN_BLOCK_SIZE / CACHE_PACKED_BLOCK_SIZE
    };
    struct cache_packing packing = {CACHE_PLAIN_BLOCK_SIZE, CACHE_PLAIN_BLOCK_SIZE};
    uint64_t size = packing.packed_size + 1;
    AUTO_CLOSE int fd = memfd_create("entry", MFD_CLOEXEC);
    REQUIRE(ftruncate(fd, (off_t)checked_map_file_size(size, packing)) == 0);
    REQUIRE(write(fd, all.at, MIN(all.left, CACHE_PLAIN_BLOCK_SIZE)) >= 0);
    for (size_t i = 1; i <= ROW_COUNT; i++)
        REQUIRE(pwrite(fd, all.at, MIN(all.left, sizeof(struct cache_block)),
                       (off_t)(packing.plain_offset - i * sizeof(struct cache_block))) >= 0);
    struct checked_map *map = checked_map_open(fd, size, packing);
    REQUIRE(map != NULL);
    bool is_sound = guard_run(open_all, map) == GUARD_FINISHED;
    REQUIRE(checked_map_is_damaged(map) != is_sound);
    checked_map_close(map);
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
    follow_unit_headers(all);
    filter_and_undo(all);
    inflate_blocks(all);
    return 0;
}
