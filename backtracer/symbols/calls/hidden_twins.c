#include "backtracer/symbols/calls/hidden_twins.h"

#include <dwarf.h>

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/dwarf/call_site.h"
#include "backtracer/symbols/dwarf/source_naming.h"

enum {
    LINES_SIZE_MAX = 32 << 20,
    STARTS_MAX = 1 << 20,
    SEQUENCES_MAX = 256 /* at one address */
};

struct sequence_start {
    uint64_t address, offset;
};

/* The search for the function of one sequence: the last that is declared before its first row. */
struct owners {
    struct source_unit *unit;
    uint64_t start, size;
    const char *file;
    uint64_t opening_line, declared_line;
    struct hidden_twins best;
};

static int compare_starts(const void *a, const void *b)
{
    const struct sequence_start *first = a, *second = b;
    int order = COMPARE(first->address, second->address);
    return order ? order : COMPARE(first->offset, second->offset);
}

/* To run every line program would take far longer. A false match costs only a look at its unit. */
static void read_starts(struct sequence_starts *starts, struct section *lines)
{
    static const uint8_t opcode[] = {0, 1 + sizeof(uint64_t), DW_LNE_set_address};
    enum {
        CARRIED = sizeof opcode + sizeof(uint64_t) - 1
    };
    uint8_t window[CARRIED + SECTION_BLOCK_SIZE];
    memset(window, UINT8_MAX, CARRIED);
    starts->is_read = true;
    for (uint64_t offset = 0; offset < MIN(lines->size, LINES_SIZE_MAX);
         offset += SECTION_BLOCK_SIZE) {
        struct reader block = section_peek(lines, offset, SECTION_BLOCK_SIZE);
        if (block.failed || !block.left || starts->count >= STARTS_MAX)
            break;
        memcpy(window + CARRIED, block.at, block.left);
        for (size_t i = 0; i < block.left; i++) {
            const uint8_t *at = memchr(window + i + 1, opcode[1], block.left - i);
            if (!at)
                break;
            i = (size_t)(--at - window);
            struct sequence_start start = {.offset = offset + i - CARRIED};
            memcpy(&start.address, at + sizeof opcode, sizeof start.address);
            if (memcmp(at, opcode, sizeof opcode) != 0 || start.address <= 1)
                continue;
            starts->all =
                alloc_grow(starts->all, &starts->capacity, starts->count + 1, sizeof start);
            starts->all[starts->count++] = start;
        }
        memmove(window, window + block.left, CARRIED);
    }
    if (starts->count)
        qsort(starts->all, starts->count, sizeof *starts->all, compare_starts);
}

static size_t first_at_or_after(const struct sequence_starts *starts, uint64_t address)
{
    size_t low = 0, high = starts->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (starts->all[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool may_own(const struct owners *owners, Dwarf_Die *function, bool is_dropped)
{
    /* A list of ranges loses their sizes with their addresses. */
    if (is_dropped && dwarf_hasattr(function, DW_AT_ranges))
        return true;
    struct scope_ranges ranges = {function, owners->unit->tree.base_address};
    for (struct address_span held; scope_ranges_next(&ranges, &(struct address_list){0}, &held);) {
        if (is_dropped ? ranges.end - ranges.start == owners->size : ranges.start == owners->start)
            return true;
    }
    return false;
}

static void consider(struct owners *owners, struct dwarf_entry *function)
{
    bool is_dropped = !call_site_function_entry(&function->die, owners->unit->tree.base_address);
    if (!may_own(owners, &function->die, is_dropped))
        return;
    uint64_t line = source_naming_declared_line(*function);
    if (line > owners->opening_line || line < owners->declared_line)
        return;
    CLEANUP(arena_deinit) struct arena arena = {0};
    const char *file = source_naming_declared_file(owners->unit, *function, &arena);
    const char *name = call_site_function_name(*function);
    if (!name || !file || strcmp(file, owners->file) != 0)
        return;
    if (line > owners->declared_line)
        owners->best.count = 0;
    owners->declared_line = line;
    if (owners->best.count < HIDDEN_TWINS_MAX)
        owners->best.all[owners->best.count++] =
            (struct hidden_twin){owners->unit, *function, name, is_dropped};
}

/* Also in types and in functions, where lambdas are. */
static void search_children(struct owners *owners, struct dwarf_entry *parent, int depth)
{
    struct dwarf_entry child;
    for (bool has_child = depth <= SCOPE_DEPTH_MAX && dwarf_entry_child(parent, &child); has_child;
         has_child = dwarf_entry_next(&child)) {
        if (dwarf_tag(&child.die) == DW_TAG_subprogram)
            consider(owners, &child);
        search_children(owners, &child, depth + 1);
    }
}

static void add(struct hidden_twins *found, const struct hidden_twin *twin)
{
    for (size_t i = 0; i < found->count; i++) {
        if (found->all[i].entry.die.addr == twin->entry.die.addr)
            return;
    }
    if (found->count < HIDDEN_TWINS_MAX)
        found->all[found->count++] = *twin;
}

static void search_unit(struct hidden_twins *found, struct source_lookup *source,
                        struct source_unit *unit, uint64_t start, size_t *sequences_left)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    for (struct line_table rest = *source_unit_lines(unit); rest.program.left && *sequences_left;) {
        struct line_table sequence = rest;
        uint64_t first, end;
        line_table_skip_sequence(&rest, &first, &end);
        if (first != start || end <= first)
            continue;
        --*sequences_left;
        struct line_position opening = line_table_first_position(&sequence);
        struct owners owners = {0};
        for (struct source_round round = {0}; source_lookup_round(source, &round);) {
            const char *directory = dwarf_entry_string(&unit->root, DW_AT_comp_dir);
            const char *file = line_table_path(&sequence, opening.file, directory, &arena);
            owners = (struct owners){unit, start, end - start, file, opening.line};
            if (file)
                search_children(&owners, &unit->tree.root, 0);
        }
        for (size_t i = 0; i < owners.best.count; i++)
            add(found, &owners.best.all[i]);
    }
}

void hidden_twins_find(struct hidden_twins *found, struct source_lookup *source,
                       struct sequence_starts *starts, uint64_t start)
{
    found->count = 0;
    if (!starts->is_read)
        read_starts(starts, &source->file->sections[SECTION_LINE]);
    size_t first = first_at_or_after(starts, start), end = first_at_or_after(starts, start + 1);
    if (end < first + 2)
        return;
    size_t sequences_left = SEQUENCES_MAX;
    struct source_unit *searched = NULL;
    for (size_t i = first; i < MIN(end, first + SEQUENCES_MAX) && found->count < HIDDEN_TWINS_MAX;
         i++) {
        struct source_unit *unit = source_lookup_unit_of_lines(source, starts->all[i].offset);
        if (unit && unit != searched)
            search_unit(found, source, unit, start, &sequences_left);
        searched = unit;
    }
}

void sequence_starts_deinit(struct sequence_starts *starts)
{
    free(starts->all);
    *starts = (struct sequence_starts){0};
}
