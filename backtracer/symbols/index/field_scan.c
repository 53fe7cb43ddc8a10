#include "backtracer/symbols/index/field_scan.h"

#include <dwarf.h>

#include "backtracer/base/alloc.h"

enum {
    CODES_MAX = 4096,
    STEPS_MAX = 1 << 16
};

enum series {
    SERIES_NEAR, /* references to what comes next */
    SERIES_ORIGIN,
    SERIES_LOCATION,
    SERIES_RANGES,
    SERIES_ADDRESS,
    SERIES_NONE
};
_Static_assert((int)SERIES_NONE <= DELTA_SERIES_COUNT, "the filter keeps each apart");

/* How to get past a value, if that is not by a number of bytes. */
enum {
    SIZE_LEB128 = -1,
    SIZE_STRING = -2,
    SIZE_COUNTED = -3,
    SIZE_COUNTED_BY_BYTE = -4,
    SIZE_UNKNOWN = -5,
    END_OF_ENTRY = -6
};

/* One attribute of an abbreviation, or a run of those that have a fixed size and no series. */
struct step {
    int size;
    enum series series;
};

struct field_scan {
    struct reader info, abbreviations;
    struct reader unit;      /* what is left of it */
    const struct step *next; /* of the current entry, or NULL between entries */
    uint64_t table_offset;
    const struct step *by_code[CODES_MAX];
    struct step steps[STEPS_MAX];
};

/* In 32-bit DWARF. */
static int size_of_form(uint64_t form)
{
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_data1:
    case DW_FORM_flag:
    case DW_FORM_ref1:
    case DW_FORM_strx1:
        return 1;
    case DW_FORM_data2:
    case DW_FORM_ref2:
    case DW_FORM_strx2:
        return 2;
    case DW_FORM_strx3:
        return 3;
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_ref_addr:
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_sec_offset:
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_GNU_strp_alt:
        return 4;
    case DW_FORM_addr:
    case DW_FORM_data8:
    case DW_FORM_ref_sig8:
        return 8;
    case DW_FORM_data16:
        return 16;
    case DW_FORM_udata:
    case DW_FORM_sdata:
    case DW_FORM_ref_udata:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
        return SIZE_LEB128;
    case DW_FORM_string:
        return SIZE_STRING;
    case DW_FORM_exprloc:
    case DW_FORM_block:
        return SIZE_COUNTED;
    case DW_FORM_block1:
        return SIZE_COUNTED_BY_BYTE;
    default:
        return SIZE_UNKNOWN;
    }
}

/* References to types and names recur as they are, which compresses better than their steps. */
static enum series series_of(uint64_t attribute, uint64_t form)
{
    if (form == DW_FORM_addr)
        return SERIES_ADDRESS;
    if (form == DW_FORM_sec_offset)
        return attribute == DW_AT_ranges ? SERIES_RANGES : SERIES_LOCATION;
    if (form != DW_FORM_ref4)
        return SERIES_NONE;
    if (attribute == DW_AT_sibling || attribute == DW_AT_object_pointer)
        return SERIES_NEAR;
    return attribute == DW_AT_abstract_origin ? SERIES_ORIGIN : SERIES_NONE;
}

static void read_abbreviations(struct field_scan *scan, uint64_t offset)
{
    struct reader table = scan->abbreviations;
    reader_take(&table, offset);
    scan->table_offset = offset;
    memset(scan->by_code, 0, sizeof scan->by_code);
    struct step *at = scan->steps;
    for (uint64_t code; (code = reader_uleb128(&table)) && code < CODES_MAX;) {
        reader_uleb128(&table); /* the tag */
        reader_take(&table, 1); /* whether it has children */
        const struct step *first = at;
        for (struct step step = {0}; step.size != END_OF_ENTRY;) {
            uint64_t attribute = reader_uleb128(&table), form = reader_uleb128(&table);
            if (form == DW_FORM_implicit_const)
                reader_uleb128(&table);
            if (at == scan->steps + STEPS_MAX)
                return;
            step =
                (struct step){form ? size_of_form(form) : END_OF_ENTRY, series_of(attribute, form)};
            if (at > first && at[-1].size >= 0 && step.size >= 0 && step.series == SERIES_NONE)
                at[-1].size = MIN(at[-1].size + step.size, INT16_MAX);
            else
                *at++ = step;
        }
        scan->by_code[code] = first;
    }
}

static void enter_unit(struct field_scan *scan)
{
    size_t offset_size;
    struct reader unit = reader_take(&scan->info, reader_dwarf_length(&scan->info, &offset_size));
    bool is_5 = reader_number(&unit, 2) >= 5;
    uint64_t type = is_5 ? reader_number(&unit, 1) : DW_UT_compile;
    reader_take(&unit, is_5); /* the size of an address has moved in version 5 */
    uint64_t table_offset = reader_number(&unit, 4);
    reader_take(&unit, !is_5);
    scan->next = NULL;
    if (offset_size != 4 || !unit.left || (type != DW_UT_compile && type != DW_UT_partial))
        return;
    if (table_offset != scan->table_offset)
        read_abbreviations(scan, table_offset);
    scan->unit = unit;
}

static void skip_value(struct reader *unit, int size)
{
    if (size >= 0)
        reader_take(unit, size);
    else if (size == SIZE_LEB128)
        reader_uleb128(unit);
    else if (size == SIZE_STRING)
        reader_string(unit);
    else if (size == SIZE_COUNTED)
        reader_take(unit, reader_uleb128(unit));
    else if (size == SIZE_COUNTED_BY_BYTE)
        reader_take(unit, reader_number(unit, 1));
    else
        reader_fail(unit);
}

static size_t scan_unit(struct field_scan *scan, const uint8_t *start, const uint8_t *end,
                        struct delta_field *fields)
{
    size_t count = 0;
    struct reader unit = scan->unit;
    const struct step *next = scan->next;
    while (unit.left && unit.at < end) {
        if (!next || next->size == END_OF_ENTRY) {
            uint64_t code = reader_uleb128(&unit);
            next = code < CODES_MAX ? scan->by_code[code] : NULL;
            if (code && !next)
                reader_fail(&unit);
            continue;
        }
        if (next->series != SERIES_NONE && unit.at >= start && end - unit.at >= DELTA_FIELD_SIZE &&
            unit.left >= DELTA_FIELD_SIZE)
            fields[count++] = (struct delta_field){unit.at - start, next->series};
        skip_value(&unit, next++->size);
    }
    scan->unit = unit;
    scan->next = next;
    return count;
}

size_t field_scan_block(struct field_scan *scan, const uint8_t *start, size_t size,
                        struct delta_field *fields)
{
    size_t count = scan_unit(scan, start, start + size, fields);
    while (!scan->unit.left && scan->info.left) {
        enter_unit(scan);
        count += scan_unit(scan, start, start + size, fields + count);
    }
    return count;
}

struct field_scan *field_scan_create(struct reader info, struct reader abbreviations)
{
    struct field_scan *scan = alloc_zeroed(1, sizeof *scan);
    scan->info = info;
    scan->abbreviations = abbreviations;
    scan->table_offset = UINT64_MAX;
    return scan;
}

void field_scan_destroy(struct field_scan *scan)
{
    free(scan);
}
