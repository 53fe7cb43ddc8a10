/*
 * The input is the sizes of .debug_abbrev, .debug_info and .debug_str, those three, and then bytes
 * that serve as the process's memory and as a type's name. Each variable of the first unit is
 * printed from them.
 */
#include <dwarf.h>

#include "backtracer/symbols/values/short_name.h"
#include "backtracer/symbols/variables/type_index.h"
#include "backtracer/symbols/variables/type_units.h"
#include "backtracer/symbols/variables/types.h"
#include "backtracer/symbols/variables/value.h"
#include "protocol/printable.h"
#include "tests/fuzz/fuzz.h"

enum {
    VARIABLES_MAX = 64,
    TEXT_MAX = 8 << 10,
    /* Zeros, where libdw would otherwise read a little past a section that is cut. */
    SLACK = 64,
};

static void read_memory(void *source, struct memory_read *reads, size_t count)
{
    const struct reader *bytes = source;
    for (size_t i = 0; i < count; i++) {
        reads[i].succeeded = reads[i].address / CACHE_PAGE_SIZE % 2 == 0;
        memset(reads[i].into, 0, reads[i].size);
        memcpy(reads[i].into, bytes->at, MIN(bytes->left, reads[i].size));
    }
}

static void require_short_and_harmless(struct buffer *text)
{
    REQUIRE(text->length < TEXT_MAX);
    for (const char *at = buffer_text(text); *at; at += printable_length(at))
        REQUIRE(printable_length(at));
    buffer_truncate(text, 0);
}

static void print_variables(const struct value_context *context, struct dwarf_entry scope,
                            struct reader bytes, int depth)
{
    AUTO_BUFFER struct buffer text = {0};
    struct dwarf_entry entry, type;
    size_t count = 0;
    for (bool more = dwarf_entry_child(&scope, &entry); more && count < VARIABLES_MAX;
         more = dwarf_entry_next(&entry)) {
        if (dwarf_tag(&entry.die) == DW_TAG_namespace && depth == 0)
            print_variables(context, entry, bytes, 1);
        if (dwarf_tag(&entry.die) != DW_TAG_variable || !type_of(entry, &type))
            continue;
        type_name_format(&text, entry, context);
        require_short_and_harmless(&text);
        value_format(&text, &(struct value){type, 8 * count++, true}, context);
        require_short_and_harmless(&text);
        size_t half = bytes.left / 2;
        struct value held = {type, .bytes = bytes.at, .known = bytes.at + half, .size = half};
        value_format(&text, &held, context);
        require_short_and_harmless(&text);
    }
}

static struct section copy_section(struct reader *input, size_t size)
{
    struct reader part = reader_take(input, size);
    uint8_t *bytes = alloc_zeroed(part.left + SLACK, 1);
    if (part.left)
        memcpy(bytes, part.at, part.left);
    return section_over(reader_over(bytes, part.left));
}

static void destroy_file(struct dwarf_file *file)
{
    char *image = file->view ? elf_rawfile(file->view, NULL) : NULL;
    dwarf_end(file->handle);
    elf_end(file->view);
    free(image);
    type_index_destroy(file->type_index);
    type_units_destroy(file->type_units);
    free(file->sections[SECTION_ABBREV].bytes);
    free(file->sections[SECTION_INFO].bytes);
    free(file->sections[SECTION_STR].bytes);
    free(file->pending_entries.offsets);
    free(file->map.units);
    free(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader input = reader_over(data, size);
    size_t abbreviations_size = reader_number(&input, 2), info_size = reader_number(&input, 2);
    size_t strings_size = reader_number(&input, 2);
    if (input.left <= abbreviations_size + info_size + strings_size)
        return 0;
    elf_version(EV_CURRENT);
    struct source_lookup lookup = {.file = dwarf_file_create()};
    struct dwarf_file *file = lookup.file;
    file->sections[SECTION_ABBREV] = copy_section(&input, abbreviations_size);
    file->sections[SECTION_INFO] = copy_section(&input, info_size);
    file->sections[SECTION_STR] = copy_section(&input, strings_size);

    AUTO_BUFFER struct buffer shortened = {0};
    AUTO_FREE char *name = fuzz_text(input.at, input.left);
    short_name_format(&shortened, name);

    struct source_unit unit = {0};
    if (unit_map_reach(&file->map, 0) && !unit_map_reach(&file->map, 1) &&
        dwarf_file_root(file, file->map.units, UNIT_WHOLE, &unit.root)) {
        unit.tree.root = unit.root;
        address_table_put(&lookup.units, 0, &unit);
        struct page_cache *memory = page_cache_create(read_memory, &input, 1);
        print_variables(&(struct value_context){memory, .lookup = &lookup, .unit = &unit},
                        unit.root, input, 0);
        page_cache_destroy(memory);
    }
    address_table_deinit(&lookup.units);
    destroy_file(file);
    return 0;
}
