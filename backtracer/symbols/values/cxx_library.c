#include "backtracer/symbols/values/cxx_library.h"

#include <inttypes.h>

#include "backtracer/symbols/values/format.h"
#include "backtracer/symbols/values/shape.h"
#include "backtracer/symbols/values/strings.h"

struct instance {
    struct object record;
    struct shape shape;
    bool is_llvm;
};

/* Prints why not, if it is false. */
static bool read_leaves(struct printer *printer, const struct shape *shape, uint64_t *numbers)
{
    for (size_t i = 0; shape->kinds[i]; i++) {
        if (!object_read_number(printer, shape->leaves[i], &numbers[i])) {
            printer_add_missing(printer, shape->leaves[i]);
            return false;
        }
    }
    return true;
}

static bool print_bit_vector(struct printer *printer, const struct shape *shape)
{
    uint64_t numbers[SHAPE_LEAVES_MAX] = {0};
    bool is_gnu = shape_is(shape, "pnpnp");
    if (!is_gnu && !shape_is(shape, "pnn"))
        return false;
    if (!read_leaves(printer, shape, numbers))
        return true;
    uint64_t length = is_gnu ? (numbers[2] - numbers[0]) * 8 + numbers[3] : numbers[1];
    uint64_t capacity = is_gnu ? (numbers[4] - numbers[0]) * 8 : numbers[2] * 64;
    unsigned __int128 bits;
    if (length > capacity ||
        !object_read_bits(printer, (struct object){.at = numbers[0]}, 0, MIN(length, 64), &bits)) {
        printer_add_invalid(printer);
        return true;
    }
    for (struct sequence all = {length}; format_next_element(printer, &all); bits >>= 1)
        buffer_add(printer->text, bits & 1 ? "true" : "false");
    return true;
}

static bool print_vector(struct printer *printer, struct instance *vector)
{
    struct shape *shape = &vector->shape;
    if (starts_with(dwarf_entry_name(vector->record.type), "vector<bool,"))
        return print_bit_vector(printer, shape);
    struct object first = {0};
    uint64_t end, limit;
    if (!shape_is(shape, "ppp") || !type_of(shape->leaves[0].type, &first.type))
        return false;
    uint64_t size = printer_size_of(printer, first.type);
    if (!size)
        return false;
    if (!object_read_number(printer, shape->leaves[0], &first.at) ||
        !object_read_number(printer, shape->leaves[1], &end)) {
        format_unmeasured(printer, shape->leaves[0]);
        return true;
    }
    if (!object_read_number(printer, shape->leaves[2], &limit))
        limit = end;
    if (first.at > end || end > limit || (!first.at && limit) || (end - first.at) % size ||
        (limit - first.at) % size)
        printer_add_invalid(printer);
    else
        format_sequence(printer, first, (end - first.at) / size);
    return true;
}

/* A pointer and a length, in either order. */
static bool print_view(struct printer *printer, struct instance *view, bool is_text)
{
    struct shape *shape = &view->shape;
    size_t pointer = shape_is(shape, "np");
    struct dwarf_entry element;
    if ((!pointer && !shape_is(shape, "pn")) || !type_of(shape->leaves[pointer].type, &element))
        return false;
    size_t character_size = is_text ? strings_character_size(element) : 0;
    struct object first;
    uint64_t length;
    if (!object_read_number(printer, shape->leaves[!pointer], &length) ||
        !object_follow(printer, shape->leaves[pointer], &first)) {
        format_unmeasured(printer, shape->leaves[pointer]);
        return true;
    }
    first.type = element;
    if (character_size)
        strings_print(printer, first, character_size, length, STRING_ENDS_AT_LENGTH);
    else
        format_sequence(printer, first, length);
    return true;
}

static bool print_string_view(struct printer *printer, struct instance *view)
{
    return print_view(printer, view, true);
}

static bool print_span(struct printer *printer, struct instance *span)
{
    return print_view(printer, span, false);
}

static bool points_to_argument(struct instance *owner, struct dwarf_entry pointer)
{
    struct dwarf_entry argument, target;
    return shape_type_argument(&owner->record.type, &argument) && type_peel(&argument) &&
           type_peeled_of(pointer, &target) && target.die.addr == argument.die.addr;
}

/* A deleter may be a function, or have pointers to data too. */
static bool print_unique_pointer(struct printer *printer, struct instance *owner)
{
    struct shape *shape = &owner->shape;
    struct object *any = NULL, *fitting = NULL;
    int count = 0, fitting_count = 0;
    for (size_t i = 0; shape->kinds[i]; i++) {
        if (shape->kinds[i] != 'p' || type_points_to_function(shape->leaves[i].type))
            continue;
        any = &shape->leaves[i];
        count++;
        if (points_to_argument(owner, any->type)) {
            fitting = any;
            fitting_count++;
        }
    }
    struct object *owned = count == 1 ? any : fitting_count == 1 ? fitting : NULL;
    if (owned)
        format_object(printer, *owned);
    return owned;
}

/* The count follows the pointer to the table of virtual functions. libc++ keeps it less by one. */
static bool read_use_count(struct printer *printer, struct instance *owner, uint64_t control,
                           int64_t *count)
{
    struct object counter = {.at = control + sizeof control};
    int32_t narrow = 0;
    if (owner->is_llvm ? !object_read(printer, counter, count, sizeof *count)
                       : !object_read(printer, counter, &narrow, sizeof narrow))
        return false;
    *count = owner->is_llvm ? (int64_t)((uint64_t)*count + 1) : narrow;
    return *count >= 0;
}

static bool print_shared_pointer(struct printer *printer, struct instance *owner)
{
    struct object *pointer = &owner->shape.leaves[0];
    uint64_t control;
    int64_t count;
    if (!shape_is(&owner->shape, "pp"))
        return false;
    if (!object_read_number(printer, owner->shape.leaves[1], &control) || !control) {
        format_object(printer, *pointer);
    } else if (!read_use_count(printer, owner, control, &count)) {
        printer_add_invalid(printer);
    } else if (count == 0) {
        format_pointer(printer, *pointer, NULL);
        buffer_add(printer->text, " (expired)");
    } else {
        format_object(printer, *pointer);
        buffer_format(printer->text, " (use count %" PRId64 ")", count);
    }
    return true;
}

/* Both libraries have the value first, and then a bool. */
static bool print_optional(struct printer *printer, struct instance *optional)
{
    struct object content = optional->record;
    uint8_t is_engaged;
    if (!shape_type_argument(&optional->record.type, &content.type))
        return false;
    uint64_t size = printer_size_of(printer, content.type);
    if (!size || size >= type_size(optional->record.type))
        return false;
    if (!object_read(printer, object_at(content, size), &is_engaged, 1))
        printer_add_missing(printer, content);
    else if (is_engaged > 1)
        printer_add_invalid(printer);
    else if (is_engaged)
        format_object(printer, content);
    else
        buffer_add(printer->text, "nullopt");
    return true;
}

static const struct {
    const char *template;
    bool (*print)(struct printer *printer, struct instance *instance);
    bool needs_shape;
} short_forms[] = {
    {"vector", print_vector, true},
    {"basic_string_view", print_string_view, true},
    {"span", print_span, true},
    {"unique_ptr", print_unique_pointer, true},
    {"shared_ptr", print_shared_pointer, true},
    {"weak_ptr", print_shared_pointer, true},
    {"optional", print_optional, false},
};

bool cxx_library_print(struct printer *printer, struct object record)
{
    const char *name = printer->syntax == SYNTAX_CXX ? dwarf_entry_name(record.type) : NULL;
    const char *inner, *outer = name ? shape_namespace(record.type, &inner) : "";
    if (strcmp(outer, "std") != 0 && strcmp(outer, "__gnu_cxx") != 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(short_forms); i++) {
        if (!shape_is_template(name, short_forms[i].template))
            continue;
        /* libc++ has all of its types in a namespace that names the ABI, and libstdc++ not these.
         */
        struct instance instance = {record, .is_llvm = strcmp(inner, "std") != 0};
        return (!short_forms[i].needs_shape || shape_of(printer, record, &instance.shape)) &&
               short_forms[i].print(printer, &instance);
    }
    return shape_print_wrapped(printer, record);
}
