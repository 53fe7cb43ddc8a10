#include "backtracer/symbols/values/rust_library.h"

#include <inttypes.h>

#include "backtracer/symbols/values/format.h"
#include "backtracer/symbols/values/shape.h"
#include "backtracer/symbols/values/strings.h"

/* `element` is NULL for text. */
static void print_elements(struct printer *printer, struct object pointer, struct object count,
                           const struct dwarf_entry *element)
{
    struct object first;
    uint64_t length;
    if (!object_read_number(printer, count, &length)) {
        format_unmeasured(printer, pointer);
    } else if (length && !object_follow(printer, pointer, &first)) {
        printer_add_missing(printer, pointer);
        printer_add_length(printer, length);
    } else if (!element) {
        strings_print(printer, length ? first : pointer, 1, length, STRING_ENDS_AT_LENGTH);
    } else {
        first = length ? first : pointer;
        first.type = *element;
        format_sequence(printer, first, length);
    }
}

/* The name of what a reference, a raw pointer or a box leads to, with whatever follows it. */
static const char *referent_of(const char *name)
{
    static const char *const pointers[] = {"&mut ", "&", "*const ", "*mut ", "alloc::boxed::Box<"};
    for (size_t i = 0; i < COUNT_OF(pointers); i++) {
        if (starts_with(name, pointers[i]))
            return name + strlen(pointers[i]);
    }
    return NULL;
}

static bool is_text(const char *referent)
{
    static const char *const texts[] = {"str", "std::path::Path", "std::ffi::os_str::OsStr"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (starts_with(referent, texts[i]) && strcspn(referent, ",>") == strlen(texts[i]))
            return true;
    }
    return false;
}

/* Other pointers have two words too: those to a trait object, or to a struct that ends in a slice.
 */
static bool print_slice(struct printer *printer, struct object record, const char *referent)
{
    struct shape shape;
    struct dwarf_entry element;
    if ((*referent != '[' && !is_text(referent)) || !shape_of(printer, record, &shape) ||
        !shape_is(&shape, "pn") || !type_of(shape.leaves[0].type, &element))
        return false;
    print_elements(printer, shape.leaves[0], shape.leaves[1], *referent == '[' ? &element : NULL);
    return true;
}

/* A pointer, a capacity and a length. The pointer's own type may be just `*u8`. */
static bool print_vector(struct printer *printer, struct object record,
                         const struct dwarf_entry *element)
{
    struct shape shape;
    if (!shape_of(printer, record, &shape) ||
        !(shape_is(&shape, "pnn") || shape_is(&shape, "npn")) || strcmp(shape.names[2], "len") != 0)
        return false;
    size_t pointer = shape.kinds[1] == 'p';
    uint64_t length, capacity;
    if ((!element || type_size(*element)) &&
        object_read_number(printer, shape.leaves[2], &length) &&
        object_read_number(printer, shape.leaves[!pointer], &capacity) &&
        (length > capacity || capacity > INT64_MAX))
        printer_add_invalid(printer);
    else
        print_elements(printer, shape.leaves[pointer], shape.leaves[2], element);
    return true;
}

/* Rc and Arc point to the strong count, the weak count and the value. */
static bool print_counted(struct printer *printer, struct object record)
{
    struct shape shape;
    struct object inner, value;
    struct type_member member = {0}, last = {0};
    uint64_t count;
    if (!shape_of(printer, record, &shape) || !shape_is(&shape, "p") ||
        !object_follow(printer, shape.leaves[0], &inner) || inner.held ||
        !type_peeled_of(shape.leaves[0].type, &inner.type))
        return false;
    for (int i = 0; i < 3 && type_next_member(&inner.type, &member); i++)
        last = member;
    if (!last.entry.file || !object_member(printer, inner, &last, &value))
        return false;
    if (!object_read(printer, inner, &count, sizeof count) || !count || count > INT64_MAX) {
        printer_add_invalid(printer);
        return true;
    }
    /* The address is the value's, as `{:p}` gives it. */
    uint8_t known[sizeof value.at];
    memset(known, UINT8_MAX, sizeof known);
    struct value address = {.bytes = (uint8_t *)&value.at, .known = known, .size = sizeof known};
    format_pointer(printer, (struct object){.held = &address}, &value.type);
    buffer_format(printer->text, " (use count %" PRIu64 ")", count);
    return true;
}

static bool is_tuple_struct(struct dwarf_entry *type)
{
    struct type_member first = {0};
    const char *name = type_next_member(type, &first) ? dwarf_entry_name(first.entry) : NULL;
    return name && starts_with(name, "__");
}

bool rust_library_print(struct printer *printer, struct object record)
{
    const char *name = printer->syntax == SYNTAX_RUST ? dwarf_entry_name(record.type) : NULL;
    if (!name)
        return false;
    const char *referent = referent_of(name);
    if (referent)
        return print_slice(printer, record, referent);

    const char *inner, *crate = shape_namespace(record.type, &inner);
    if (strcmp(crate, "alloc") != 0 && strcmp(crate, "core") != 0 && strcmp(crate, "std") != 0)
        return false;
    struct dwarf_entry element;
    if (strcmp(name, "String") == 0 || strcmp(name, "PathBuf") == 0 ||
        strcmp(name, "OsString") == 0)
        return print_vector(printer, record, NULL);
    if (shape_is_template(name, "Vec"))
        return shape_type_argument(&record.type, &element) &&
               print_vector(printer, record, &element);
    if (shape_is_template(name, "Rc") || shape_is_template(name, "Arc"))
        return print_counted(printer, record);
    return !is_tuple_struct(&record.type) && shape_print_wrapped(printer, record);
}
