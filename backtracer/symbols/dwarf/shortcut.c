#include "backtracer/symbols/dwarf/shortcut.h"

#include <dwarf.h>

#include "backtracer/symbols/dwarf/scope.h"

struct shortcut_span {
    const struct shortcut *first, *end;
};

static struct shortcut_span span_of_unit(struct reader table, uint64_t unit_offset)
{
    const struct shortcut *all = (const struct shortcut *)table.at;
    size_t count = table.left / sizeof *all, low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (all[middle].unit_offset < unit_offset)
            low = middle + 1;
        else
            high = middle;
    }
    size_t end = low;
    while (end < count && all[end].unit_offset == unit_offset)
        end++;
    return low < end ? (struct shortcut_span){all + low, all + end} : (struct shortcut_span){0};
}

static bool holds_any(const struct shortcut *shortcut, const struct address_list *addresses)
{
    struct address_span held = address_list_within(addresses, shortcut->start, shortcut->end);
    return held.first != held.end;
}

bool shortcut_find_branches(struct reader table, uint64_t unit_offset,
                            const struct address_list *addresses, struct wish_list *branches)
{
    struct shortcut_span span = span_of_unit(table, unit_offset);
    for (const struct shortcut *each = span.first; each != span.end; each++) {
        bool is_new = !branches->count || branches->offsets[branches->count - 1] != each->offset;
        if (is_new && holds_any(each, addresses))
            wish_list_add(branches, each->offset);
    }
    return span.first != NULL;
}

bool shortcut_locate_lines(struct reader table, uint64_t unit_offset,
                           const struct line_table *lines, const struct address_list *addresses,
                           struct line_position *positions)
{
    struct shortcut_span span = span_of_unit(table, unit_offset);
    if (!span.first)
        return line_table_locate(lines, addresses, positions);
    for (const struct shortcut *each = span.first; each != span.end; each++) {
        if (!holds_any(each, addresses))
            continue;
        struct line_table part = *lines;
        reader_take(&part.program, each->offset);
        part.program = reader_take(&part.program, each->size);
        if (!line_table_locate(&part, addresses, positions))
            return false;
    }
    return true;
}

static bool add_ranges(struct buffer *table, struct shortcut shortcut, Dwarf_Die *function)
{
    Dwarf_Addr base;
    ptrdiff_t cursor = 0;
    while ((cursor = dwarf_ranges(function, cursor, &base, &shortcut.start, &shortcut.end)) > 0)
        buffer_append(table, &shortcut, sizeof shortcut);
    return cursor == 0;
}

/* Lists every function below `parent` under the child of the root that it lies in. */
static bool add_functions(struct buffer *table, struct shortcut shortcut, Dwarf_Die *parent,
                          int depth)
{
    if (depth > SCOPE_DEPTH_MAX)
        return false;
    Dwarf_Die die;
    int status = dwarf_child(parent, &die);
    for (; status == 0; status = dwarf_siblingof(&die, &die)) {
        if (depth == 0)
            shortcut.offset = dwarf_dieoffset(&die);
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_invalid ||
            (tag == DW_TAG_subprogram && !add_ranges(table, shortcut, &die)) ||
            !add_functions(table, shortcut, &die, depth + 1))
            return false;
    }
    return status > 0;
}

static bool add_sequences(struct buffer *table, struct shortcut shortcut, struct dwarf_entry *root)
{
    struct section *sections = root->file->sections;
    struct line_sections line_sections = {&sections[SECTION_LINE], &sections[SECTION_LINE_STR],
                                          &sections[SECTION_STR]};
    CLEANUP(line_table_deinit) struct line_table lines;
    if (!line_table_init(&lines, line_sections,
                         dwarf_entry_number(root, DW_AT_stmt_list, UINT32_MAX)))
        return false;
    while (lines.program.left) {
        size_t before = lines.program.left;
        line_table_skip_sequence(&lines, &shortcut.start, &shortcut.end);
        shortcut.size = before - lines.program.left;
        if (shortcut.start < shortcut.end)
            buffer_append(table, &shortcut, sizeof shortcut);
        shortcut.offset += shortcut.size;
    }
    return !lines.program.failed;
}

void shortcut_make_tables(const struct elf_file *debug_file, struct buffer *branches,
                          struct buffer *sequences)
{
    struct section sections[SECTION_COUNT];
    dwarf_sections_open(sections, debug_file, "");
    struct dwarf_file *file = dwarf_file_create(sections);
    for (size_t i = 0; unit_map_reach(&file->map, i); i++) {
        struct unit *unit = &file->map.units[i];
        struct dwarf_entry root;
        if (!unit->may_have_code || !dwarf_file_root(file, unit, UNIT_WHOLE, &root))
            continue;
        size_t length = branches->length;
        if (!add_functions(branches, (struct shortcut){unit->offset}, &root.die, 0))
            buffer_truncate(branches, length);
        length = sequences->length;
        if (!add_sequences(sequences, (struct shortcut){unit->offset}, &root))
            buffer_truncate(sequences, length);
    }
}
