#include "backtracer/symbols/values/records.h"

#include <dwarf.h>

#include "backtracer/symbols/values/cxx_string.h"
#include "backtracer/symbols/values/format.h"
#include "backtracer/symbols/values/numbers.h"
#include "backtracer/symbols/values/strings.h"

enum {
    BASES_DEPTH_MAX = 16,
    VIRTUAL_BASES_MAX = 16,
    VARIANTS_MAX = 1 << 12,
    RECORD_NAME_MAX = 64,
};

/* What is between one pair of brackets. */
struct listing {
    bool has_names, has_any, is_cut;
    /* A virtual base is met once on each path to it. */
    struct object virtual_bases[VIRTUAL_BASES_MAX];
    size_t virtual_base_count;
};

static void start_item(struct printer *printer, struct listing *listing)
{
    buffer_add(printer->text, listing->has_any ? ", " : "");
    listing->has_any = true;
}

static bool is_met_again(struct listing *listing, struct object base)
{
    for (size_t i = 0; i < listing->virtual_base_count; i++) {
        struct object *met = &listing->virtual_bases[i];
        if (met->at == base.at && met->type.die.addr == base.type.die.addr)
            return true;
    }
    if (listing->virtual_base_count < VIRTUAL_BASES_MAX)
        listing->virtual_bases[listing->virtual_base_count++] = base;
    return false;
}

static void print_member(struct printer *printer, struct listing *listing, struct object part,
                         struct type_member *member)
{
    start_item(printer, listing);
    if (listing->has_names && strings_add_name(printer->text, member->entry))
        buffer_add(printer->text, printer->syntax == SYNTAX_RUST ? ": " : " = ");
    if (member->bit_size)
        numbers_print(printer, part, member->bit_offset % 8, member->bit_size);
    else
        format_object(printer, part);
}

static bool is_table_pointer(struct dwarf_entry *member)
{
    const char *name =
        dwarf_hasattr(&member->die, DW_AT_artificial) ? dwarf_entry_name(*member) : NULL;
    return name && starts_with(name, "_vptr");
}

/* The members of a base class or of an anonymous struct or union are listed as the record's own. */
static void list_members(struct printer *printer, struct listing *listing, struct object record,
                         int depth)
{
    for (struct type_member member = {0};
         !listing->is_cut && type_next_member(&record.type, &member);) {
        struct object part;
        struct cxx_string_layout string;
        bool is_merged = member.is_base || !dwarf_hasattr(&member.entry.die, DW_AT_name);
        if (is_table_pointer(&member.entry) || (is_merged && member.bit_size))
            continue;
        listing->is_cut = depth == BASES_DEPTH_MAX || !printer_has_room(printer);
        bool is_found = !listing->is_cut && object_member(printer, record, &member, &part);
        if (is_found && (!is_merged || (type_peel(&part.type) &&
                                        (!type_is_record(&part.type) ||
                                         cxx_string_layout_of(printer, part.type, &string))))) {
            print_member(printer, listing, part, &member);
        } else if (!is_found || !printer_resolve(printer, &part.type)) {
            start_item(printer, listing);
            buffer_add(printer->text, ELLIPSIS);
        } else if (member.has_offset || !is_met_again(listing, part)) {
            list_members(printer, listing, part, depth + 1);
        }
    }
}

static void print_fields(struct printer *printer, struct object record)
{
    buffer_add(printer->text, "{");
    if (printer->records++)
        buffer_add(printer->text, ELLIPSIS);
    else
        list_members(printer, &(struct listing){.has_names = true}, record, 0);
    printer->records--;
    buffer_add(printer->text, "}");
}

/* As #[derive(Debug)] has them: `Unit`, `(1, 2)`, `Some(1)` and `Point {x: 1}`. */
static void print_rust_struct(struct printer *printer, struct object record)
{
    const char *name = dwarf_entry_name(record.type);
    AUTO_BUFFER struct buffer stem = {0};
    if (name && *name != '&' && *name != '*')
        buffer_append(&stem, name, strcspn(name, "<("));
    strings_add_capped(printer->text, buffer_text(&stem), RECORD_NAME_MAX);

    struct type_member first = {0};
    if (!type_next_member(&record.type, &first)) {
        buffer_add(printer->text, stem.length ? "" : "()");
        return;
    }
    const char *field = dwarf_entry_name(first.entry);
    if (field && starts_with(field, "__") && field[2] >= '0' && field[2] <= '9') {
        buffer_add(printer->text, "(");
        list_members(printer, &(struct listing){0}, record, 0);
        buffer_add(printer->text, ")");
    } else {
        buffer_add(printer->text, stem.length ? " " : "");
        print_fields(printer, record);
    }
}

static bool find_variant_part(struct dwarf_entry *record, struct dwarf_entry *part)
{
    for (bool more = dwarf_entry_child(record, part); more; more = dwarf_entry_next(part)) {
        if (dwarf_tag(&part->die) == DW_TAG_variant_part)
            return true;
    }
    return false;
}

/* The variant without a value is the one whose data lends the tag its niche. */
static bool choose_variant(struct dwarf_entry *part, unsigned __int128 tag, uint64_t bit_count,
                           struct dwarf_entry *chosen)
{
    bool is_found = false;
    struct dwarf_entry variant;
    int count = 0;
    for (bool more = dwarf_entry_child(part, &variant); more; more = dwarf_entry_next(&variant)) {
        unsigned __int128 value;
        if (count++ == VARIANTS_MAX)
            return false;
        if (dwarf_tag(&variant.die) != DW_TAG_variant)
            continue;
        bool has_value = numbers_read_constant(&variant, DW_AT_discr_value, bit_count, &value);
        if (has_value && value != tag)
            continue;
        *chosen = variant;
        is_found = true;
        if (has_value)
            break;
    }
    return is_found;
}

static void print_rust_enum(struct printer *printer, struct object record, struct dwarf_entry part)
{
    struct type_member member = {.has_offset = true};
    struct object tag_object, content;
    unsigned __int128 tag = 0;
    uint64_t bit_count = 0;
    if (dwarf_entry_follow(&part, DW_AT_discr, &member.entry)) {
        member.bit_offset = 8 * dwarf_entry_number(&member.entry, DW_AT_data_member_location, 0);
        if (!object_member(printer, record, &member, &tag_object) ||
            !(bit_count = 8 * type_size(tag_object.type)) ||
            !object_read_bits(printer, tag_object, 0, bit_count, &tag)) {
            printer_add_missing(printer, record);
            return;
        }
    }
    struct dwarf_entry variant;
    member = (struct type_member){0};
    if (choose_variant(&part, tag, bit_count, &variant) && type_next_member(&variant, &member) &&
        object_member(printer, record, &member, &content) && type_peel(&content.type))
        print_rust_struct(printer, content);
    else
        printer_add_invalid(printer);
}

void records_print(struct printer *printer, struct object record)
{
    struct dwarf_entry part;
    if (printer->syntax != SYNTAX_RUST)
        print_fields(printer, record);
    else if (find_variant_part(&record.type, &part))
        print_rust_enum(printer, record, part);
    else
        print_rust_struct(printer, record);
}
