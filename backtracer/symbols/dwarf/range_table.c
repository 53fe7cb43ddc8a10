#include "backtracer/symbols/dwarf/range_table.h"

#include <dwarf.h>
#include <stdlib.h>

#include "backtracer/symbols/dwarf/scope.h"

enum {
    PART_SIZE = 4096, /* of a long sequence */
    LANDMARK_DISTANCE = 8192
};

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

static struct line_row row_before(struct reader resumptions, size_t index)
{
    if (index >= resumptions.left / sizeof(struct range_resumption))
        return (struct line_row){0};
    struct range_resumption row = ((const struct range_resumption *)resumptions.at)[index];
    return (struct line_row){row.address, {row.is_known, row.file, row.line, row.column}};
}

bool range_table_locate_lines(struct reader table, struct reader resumptions, uint64_t unit_offset,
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
        part.before = row_before(resumptions, each - (const struct range_row *)table.at);
        if (!line_table_locate(&part, addresses, positions))
            return false;
    }
    return true;
}

static int compare_landmarks(const void *a, const void *b)
{
    const struct range_landmark *first = a, *second = b;
    int order = COMPARE(first->parent, second->parent);
    return order ? order : COMPARE(first->child, second->child);
}

bool range_table_landmark(Dwarf_Die *parent, const struct dwarf_entry *target, Dwarf_Die *child)
{
    /* The target may lie in .debug_types. */
    const struct section *info = &target->file->sections[SECTION_INFO];
    uint64_t offset = (uintptr_t)target->die.addr - (uintptr_t)info->bytes;
    if (offset >= MIN(info->size, UINT32_MAX))
        return false;
    struct range_landmark wanted = {dwarf_dieoffset(parent), offset};
    const struct range_landmark *all = (const struct range_landmark *)target->file->landmarks.at;
    size_t low = 0;
    for (size_t high = target->file->landmarks.left / sizeof *all; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_landmarks(&all[middle], &wanted) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low && all[low - 1].parent == wanted.parent && all[low - 1].child > wanted.parent &&
           dwarf_offdie(dwarf_cu_getdwarf(parent->cu), all[low - 1].child, child);
}

static bool add_ranges(struct buffer *table, struct range_row row, Dwarf_Die *function)
{
    Dwarf_Addr base;
    ptrdiff_t cursor = 0;
    while ((cursor = dwarf_file_ranges(function, cursor, &base, &row.start, &row.end)) > 0) {
        if (row.start > 1) /* or the linker dropped the code */
            buffer_append(table, &row, sizeof row);
    }
    return cursor == 0;
}

/* Lists every function below `parent` under the child of the root that it lies in. */
static bool add_functions(struct range_tables *tables, struct range_row row, Dwarf_Die *parent,
                          int depth)
{
    if (depth > SCOPE_DEPTH_MAX)
        return false;
    Dwarf_Die die;
    int status = dwarf_child(parent, &die);
    uint64_t marked = dwarf_dieoffset(parent);
    for (; status == 0; status = dwarf_siblingof(&die, &die)) {
        uint64_t offset = dwarf_dieoffset(&die);
        if (depth == 0)
            row.offset = offset;
        if (offset - marked >= LANDMARK_DISTANCE && offset < UINT32_MAX) {
            struct range_landmark landmark = {dwarf_dieoffset(parent), offset};
            buffer_append(&tables->landmarks, &landmark, sizeof landmark);
            marked = offset;
        }
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_invalid ||
            (tag == DW_TAG_subprogram && !add_ranges(&tables->branches, row, &die)) ||
            !add_functions(tables, row, &die, depth + 1))
            return false;
    }
    return status > 0;
}

static bool add_sequences(struct range_tables *tables, struct range_row row,
                          struct dwarf_entry *root)
{
    CLEANUP(line_table_deinit) struct line_table lines;
    if (!dwarf_entry_lines(root, &lines))
        return false;
    while (lines.program.left) {
        size_t left = lines.program.left;
        struct line_position position = lines.before.position;
        struct range_resumption before = {lines.before.address, position.is_known, position.file,
                                          position.line, position.column};
        line_table_skip_part(&lines, PART_SIZE, &row.start, &row.end);
        row.size = left - lines.program.left;
        if (row.start < row.end) {
            buffer_append(&tables->sequences, &row, sizeof row);
            buffer_append(&tables->resumptions, &before, sizeof before);
        }
        row.offset += row.size;
    }
    return !lines.program.failed;
}

void range_tables_init(struct range_tables *tables, struct dwarf_file *file)
{
    *tables = (struct range_tables){0};
    for (size_t i = 0; unit_map_reach(&file->map, i); i++) {
        struct unit *unit = &file->map.units[i];
        struct dwarf_entry root;
        if (!unit->may_have_code || !dwarf_file_root(file, unit, UNIT_WHOLE, &root))
            continue;
        struct range_tables before = *tables; /* only the lengths are used */
        if (!add_functions(tables, (struct range_row){unit->offset}, &root.die, 0)) {
            buffer_truncate(&tables->branches, before.branches.length);
            buffer_truncate(&tables->landmarks, before.landmarks.length);
        }
        if (!add_sequences(tables, (struct range_row){unit->offset}, &root)) {
            buffer_truncate(&tables->sequences, before.sequences.length);
            buffer_truncate(&tables->resumptions, before.resumptions.length);
        }
    }
    if (tables->landmarks.length)
        qsort(tables->landmarks.bytes, tables->landmarks.length / sizeof(struct range_landmark),
              sizeof(struct range_landmark), compare_landmarks);
}

void range_tables_deinit(struct range_tables *tables)
{
    buffer_deinit(&tables->branches);
    buffer_deinit(&tables->sequences);
    buffer_deinit(&tables->resumptions);
    buffer_deinit(&tables->landmarks);
}
