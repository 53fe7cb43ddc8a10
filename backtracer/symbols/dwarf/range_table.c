#include "backtracer/symbols/dwarf/range_table.h"

#include <dwarf.h>

#include "backtracer/symbols/dwarf/scope.h"

struct range_span {
    const struct range_row *first, *end;
};

static struct range_span span_of_unit(struct reader table, uint64_t unit_offset)
{
    const struct range_row *all = (const struct range_row *)table.at;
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
    return low < end ? (struct range_span){all + low, all + end} : (struct range_span){0};
}

static bool holds_any(const struct range_row *row, const struct address_list *addresses)
{
    struct address_span held = address_list_within(addresses, row->start, row->end);
    return held.first != held.end;
}

bool range_table_find_branches(struct reader table, uint64_t unit_offset,
                               const struct address_list *addresses, struct offset_list *branches)
{
    struct range_span span = span_of_unit(table, unit_offset);
    for (const struct range_row *each = span.first; each != span.end; each++) {
        bool is_new = !branches->count || branches->offsets[branches->count - 1] != each->offset;
        if (is_new && holds_any(each, addresses))
            offset_list_add(branches, each->offset);
    }
    return span.first != NULL;
}

bool range_table_locate_lines(struct reader table, uint64_t unit_offset,
                              const struct line_table *lines, const struct address_list *addresses,
                              struct line_position *positions)
{
    struct range_span span = span_of_unit(table, unit_offset);
    if (!span.first)
        return line_table_locate(lines, addresses, positions);
    for (const struct range_row *each = span.first; each != span.end; each++) {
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

static bool add_ranges(struct buffer *table, struct range_row row, Dwarf_Die *function)
{
    Dwarf_Addr base;
    ptrdiff_t cursor = 0;
    while ((cursor = dwarf_ranges(function, cursor, &base, &row.start, &row.end)) > 0)
        buffer_append(table, &row, sizeof row);
    return cursor == 0;
}

/* Lists every function below `parent` under the child of the root that it lies in. */
static bool add_functions(struct buffer *table, struct range_row row, Dwarf_Die *parent, int depth)
{
    if (depth > SCOPE_DEPTH_MAX)
        return false;
    Dwarf_Die die;
    int status = dwarf_child(parent, &die);
    for (; status == 0; status = dwarf_siblingof(&die, &die)) {
        if (depth == 0)
            row.offset = dwarf_dieoffset(&die);
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_invalid || (tag == DW_TAG_subprogram && !add_ranges(table, row, &die)) ||
            !add_functions(table, row, &die, depth + 1))
            return false;
    }
    return status > 0;
}

static bool add_sequences(struct buffer *table, struct range_row row, struct dwarf_entry *root)
{
    CLEANUP(line_table_deinit) struct line_table lines;
    if (!dwarf_entry_lines(root, &lines))
        return false;
    while (lines.program.left) {
        size_t before = lines.program.left;
        line_table_skip_sequence(&lines, &row.start, &row.end);
        row.size = before - lines.program.left;
        if (row.start < row.end)
            buffer_append(table, &row, sizeof row);
        row.offset += row.size;
    }
    return !lines.program.failed;
}

void range_table_make_both(struct dwarf_file *file, struct buffer *branches,
                           struct buffer *sequences)
{
    for (size_t i = 0; unit_map_reach(&file->map, i); i++) {
        struct unit *unit = &file->map.units[i];
        struct dwarf_entry root;
        if (!unit->may_have_code || !dwarf_file_root(file, unit, UNIT_WHOLE, &root))
            continue;
        size_t length = branches->length;
        if (!add_functions(branches, (struct range_row){unit->offset}, &root.die, 0))
            buffer_truncate(branches, length);
        length = sequences->length;
        if (!add_sequences(sequences, (struct range_row){unit->offset}, &root))
            buffer_truncate(sequences, length);
    }
}
