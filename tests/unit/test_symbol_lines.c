/* Holds our reader of line programs equal to libdw's. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>

#include "backtracer/symbols/dwarf/line_table.h"
#include "tests/unit/symbol_workshop.h"

struct sample {
    struct elf_file file;
    struct section lines, line_strings, strings;
};

static void open_sample(struct sample *sample, const char *flags)
{
    AUTO_FREE char *command = alloc_format(
        "gcc -g %s -D_GNU_SOURCE -I\"$ROOT\" -shared -fPIC -o sample "
        "\"$ROOT\"/backtracer/symbols/dwarf/line_table.c \"$ROOT\"/backtracer/base/arena.c",
        flags);
    shell(command);
    AUTO_CLOSE int fd = open("sample", O_RDONLY);
    assert_null(elf_file_open(&sample->file, fd, "sample"));
    sample->lines = section_open(&sample->file, "line");
    sample->line_strings = section_open(&sample->file, "line_str");
    sample->strings = section_open(&sample->file, "str");
}

static struct line_sections sections_of(struct sample *sample)
{
    return (struct line_sections){&sample->lines, &sample->line_strings, &sample->strings};
}

/* Returns whether the address has a line. */
static bool compare_address(Dwarf_Die *root, const struct line_table *table, uint64_t address,
                            const struct line_position *ours)
{
    Dwarf_Line *theirs = dwarf_haspc(root, address) ? dwarf_getsrc_die(root, address) : NULL;
    if (!theirs) {
        assert_false(ours->is_known);
        return false;
    }
    int line, column;
    dwarf_lineno(theirs, &line);
    dwarf_linecol(theirs, &column);
    assert_true(ours->is_known);
    assert_int_equal(ours->line, line);
    assert_int_equal(ours->column, column);
    CLEANUP(arena_deinit) struct arena arena = {0};
    assert_string_equal(line_table_path(table, ours->file, workshop, &arena),
                        dwarf_linesrc(theirs, NULL, NULL));
    return true;
}

/* Asks about every `stride`th address of the file. */
static void compare_unit(struct sample *sample, Dwarf_Die *root, Dwarf_Die *reference,
                         size_t stride)
{
    size_t count = sample->file.size / stride;
    AUTO_FREE uint64_t *addresses = alloc_zeroed(count, sizeof *addresses);
    AUTO_FREE struct line_position *positions = alloc_zeroed(count, sizeof *positions);
    for (size_t i = 0; i < count; i++)
        addresses[i] = i * stride;

    Dwarf_Attribute attribute;
    Dwarf_Word offset;
    assert_int_equal(dwarf_formudata(dwarf_attr(root, DW_AT_stmt_list, &attribute), &offset), 0);
    CLEANUP(line_table_deinit) struct line_table table;
    assert_true(line_table_init(&table, sections_of(sample), offset));
    assert_true(line_table_locate(&table, &(struct address_list){addresses, count}, positions));

    size_t with_line = 0;
    for (size_t i = 0; i < count; i++)
        with_line += compare_address(reference, &table, addresses[i], &positions[i]);
    assert_true(with_line * stride > 200);

    /* Later lookups run only some stretches of the program. */
    for (size_t i = count; i--;) {
        struct line_position again = {0};
        assert_true(line_table_locate(&table, &(struct address_list){&addresses[i], 1}, &again));
        compare_address(reference, &table, addresses[i], &again);
    }
}

/* libdw reads `reference`, which has the same code as `sample` and may be that. */
static void compare_samples(struct sample *sample, struct sample *reference)
{
    Dwarf *ours = dwarf_begin_elf(sample->file.elf, DWARF_C_READ, NULL);
    Dwarf *theirs = dwarf_begin_elf(reference->file.elf, DWARF_C_READ, NULL);
    size_t units = 0;
    Dwarf_Die root, their_root;
    for (Dwarf_CU *unit = NULL, *their_unit = NULL;
         dwarf_get_units(ours, unit, &unit, NULL, NULL, &root, NULL) == 0 &&
         dwarf_get_units(theirs, their_unit, &their_unit, NULL, NULL, &their_root, NULL) == 0;
         units++) {
        compare_unit(sample, &root, &their_root, 1);
        compare_unit(sample, &root, &their_root, 61);
    }
    assert_int_equal(units, 2);
    dwarf_end(theirs);
    dwarf_end(ours);
}

TEST(every_address_has_the_line_that_libdw_gives)
{
    static const char *const builds[] = {"-O0 -gdwarf-2", "-Os -gdwarf-4",
                                         "-O2 -gdwarf-5 -ffunction-sections"};
    for (size_t i = 0; i < COUNT_OF(builds); i++) {
        struct sample sample;
        open_sample(&sample, builds[i]);
        compare_samples(&sample, &sample);
        elf_file_close(&sample.file);
    }
}

/* libdw 0.196 takes the 12 bytes of a 64-bit length for 8, and refuses the table as cut short. */
TEST(a_64_bit_table_has_the_lines_of_its_32_bit_twin)
{
    struct sample wide, narrow;
    open_sample(&wide, "-O1 -gdwarf-5 -gdwarf64 -gno-as-loc-support");
    shell("mv sample wide");
    open_sample(&narrow, "-O1 -gdwarf-5 -gno-as-loc-support");
    compare_samples(&wide, &narrow);
    elf_file_close(&narrow.file);
    elf_file_close(&wide.file);
}

/* The copy is of the exact size, so that the sanitizer sees a read past its end. */
static bool is_readable(struct sample sample, size_t size, size_t spoiled, uint8_t value)
{
    AUTO_FREE uint8_t *bytes = memcpy(alloc_zeroed(size, 1), sample.lines.bytes, size);
    if (spoiled < size)
        bytes[spoiled] = value;
    sample.lines = section_over(reader_over(bytes, size));
    CLEANUP(line_table_deinit) struct line_table table;
    uint64_t address = UINT64_MAX;
    struct line_position position = {0};
    return line_table_init(&table, sections_of(&sample), 0) &&
           line_table_locate(&table, &(struct address_list){&address, 1}, &position);
}

TEST(a_damaged_table_is_refused_or_read_within_bounds)
{
    struct sample sample;
    open_sample(&sample, "-O0 -gdwarf-5");
    struct reader start = section_load_all(&sample.lines);
    size_t size = 4 + reader_number(&start, 4);
    assert_true(is_readable(sample, size, size, 0));

    size_t refused = 0;
    for (size_t at = 0; at < size; at++) {
        assert_false(is_readable(sample, at, size, 0));
        refused += !is_readable(sample, size, at, 0x00) + !is_readable(sample, size, at, 0xff);
    }
    assert_true(refused > 0);
    elf_file_close(&sample.file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_address_has_the_line_that_libdw_gives),
        cmocka_unit_test(a_64_bit_table_has_the_lines_of_its_32_bit_twin),
        cmocka_unit_test(a_damaged_table_is_refused_or_read_within_bounds),
    };
    return cmocka_run_group_tests(tests, enter_workshop, remove_workshop);
}
