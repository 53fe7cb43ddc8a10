/*
 * The name of a type. C wraps a type around the place of the variable's name, as in `int (*)[3]`,
 * so each kind of type adds something before that place and something after it.
 */
#include <dwarf.h>
#include <inttypes.h>

#include "backtracer/symbols/values/printer.h"
#include "backtracer/symbols/values/short_name.h"
#include "backtracer/symbols/values/strings.h"
#include "backtracer/symbols/variables/type_index.h"
#include "backtracer/symbols/variables/type_units.h"

enum {
    STEPS_MAX = 256,
    SPELLED_MAX = 16 << 10,
    SHOWN_MAX = 256,
};

struct namer {
    struct buffer text;
    enum syntax syntax;
    int steps;
};

static bool has_room(struct namer *namer)
{
    return namer->steps++ < STEPS_MAX && namer->text.length < SPELLED_MAX;
}

static void add_own_name(struct namer *namer, struct dwarf_entry *type)
{
    const char *name = dwarf_entry_name(*type);
    if (name)
        buffer_append(&namer->text, name, strnlen(name, SPELLED_MAX));
    else if (dwarf_tag(&type->die) == DW_TAG_namespace)
        buffer_add(&namer->text, "(anonymous namespace)");
    else
        buffer_add(&namer->text, "{" ELLIPSIS "}");
    /* That is clang's name for all three. */
    uint64_t size = name && strcmp(name, "complex") == 0 &&
                            dwarf_entry_number(type, DW_AT_encoding, 0) == DW_ATE_complex_float
                        ? type_size(*type)
                        : 0;
    if (size == 8 || size == 16 || size == 32)
        buffer_add(&namer->text, size == 8 ? " float" : size == 16 ? " double" : " long double");
}

static void add_path(struct namer *namer, struct dwarf_entry type)
{
    struct dwarf_entry scope;
    if (namer->syntax != SYNTAX_C && has_room(namer) && type_index_scope(type, &scope)) {
        add_path(namer, scope);
        buffer_add(&namer->text, "::");
    }
    add_own_name(namer, &type);
}

static const char *keyword_of(int tag)
{
    switch (tag) {
    case DW_TAG_structure_type:
        return "struct ";
    case DW_TAG_class_type:
        return "class ";
    case DW_TAG_union_type:
        return "union ";
    case DW_TAG_enumeration_type:
        return "enum ";
    default:
        return "";
    }
}

static const char *qualifier_of(int tag)
{
    switch (tag) {
    case DW_TAG_const_type:
        return "const";
    case DW_TAG_volatile_type:
        return "volatile";
    case DW_TAG_restrict_type:
        return "restrict";
    case DW_TAG_atomic_type:
        return "_Atomic";
    default:
        return NULL;
    }
}

static bool is_pointer_like(struct dwarf_entry *type)
{
    return type_is_pointer(type) || dwarf_tag(&type->die) == DW_TAG_ptr_to_member_type;
}

/* The tag of what `type` is made from, past qualifiers. */
static int inner_tag(struct dwarf_entry type)
{
    for (int i = 0; i < STEPS_MAX && type_of(type, &type); i++) {
        if (!qualifier_of(dwarf_tag(&type.die)))
            return is_pointer_like(&type) ? DW_TAG_pointer_type : dwarf_tag(&type.die);
    }
    return DW_TAG_invalid;
}

static bool needs_parentheses(struct dwarf_entry pointer)
{
    int tag = inner_tag(pointer);
    return tag == DW_TAG_array_type || tag == DW_TAG_subroutine_type;
}

static void add_word(struct namer *namer, const char *word)
{
    size_t length = namer->text.length;
    buffer_add(&namer->text, length && !strchr("*&( ", namer->text.bytes[length - 1]) ? " " : "");
    buffer_add(&namer->text, word);
}

/* gcc has `const` both on an array and on its elements. */
static bool is_repeated_within(struct dwarf_entry qualified)
{
    int tag = dwarf_tag(&qualified.die);
    for (int i = 0; i < STEPS_MAX && type_of(qualified, &qualified); i++) {
        int inner = dwarf_tag(&qualified.die);
        if (inner == tag || (inner != DW_TAG_array_type && !qualifier_of(inner)))
            return inner == tag;
    }
    return false;
}

static void add_pointer_sign(struct namer *namer, struct dwarf_entry *type)
{
    int tag = dwarf_tag(&type->die);
    struct dwarf_entry owner;
    add_word(namer, needs_parentheses(*type) ? "(" : "");
    if (tag == DW_TAG_ptr_to_member_type) {
        if (type_units_follow(type, DW_AT_containing_type, &owner))
            add_path(namer, owner);
        buffer_add(&namer->text, "::");
    }
    buffer_add(&namer->text, tag == DW_TAG_reference_type          ? "&"
                             : tag == DW_TAG_rvalue_reference_type ? "&&"
                                                                   : "*");
}

/* Go names its pointers and arrays itself. */
static bool is_derived(struct namer *namer, struct dwarf_entry *type)
{
    int tag = dwarf_tag(&type->die);
    if (namer->syntax == SYNTAX_OTHER && dwarf_hasattr(&type->die, DW_AT_name))
        return false;
    return is_pointer_like(type) || qualifier_of(tag) || tag == DW_TAG_array_type ||
           tag == DW_TAG_subroutine_type;
}

/* These two are of the type of `holder`. */
static void add_before(struct namer *namer, struct dwarf_entry holder)
{
    struct dwarf_entry type;
    if (!has_room(namer) || !type_of(holder, &type)) {
        add_word(namer, dwarf_entry_inherit(&holder, DW_AT_type) ? "?" : "void");
        return;
    }
    int tag = dwarf_tag(&type.die);
    if (!is_derived(namer, &type)) {
        bool has_keyword = namer->syntax == SYNTAX_C || !dwarf_entry_name(type);
        add_word(namer, has_keyword ? keyword_of(tag) : "");
        add_path(namer, type);
        return;
    }
    const char *qualifier = is_repeated_within(type) ? NULL : qualifier_of(tag);
    bool follows = inner_tag(type) == DW_TAG_pointer_type;
    if (qualifier && !follows)
        add_word(namer, qualifier);
    add_before(namer, type);
    if (qualifier && follows)
        add_word(namer, qualifier);
    if (is_pointer_like(&type))
        add_pointer_sign(namer, &type);
}

static void add_after(struct namer *namer, struct dwarf_entry holder);

static void add_parameters(struct namer *namer, struct dwarf_entry *function)
{
    struct dwarf_entry child;
    bool has_any = false, is_prototyped = dwarf_hasattr(&function->die, DW_AT_prototyped);
    buffer_add(&namer->text, "(");
    for (bool more = dwarf_entry_child(function, &child); more && has_room(namer);
         more = dwarf_entry_next(&child)) {
        bool is_rest = dwarf_tag(&child.die) == DW_TAG_unspecified_parameters;
        if (dwarf_hasattr(&child.die, DW_AT_artificial) ||
            (is_rest && namer->syntax == SYNTAX_C && !is_prototyped))
            continue;
        buffer_add(&namer->text, has_any ? ", " : "");
        has_any = true;
        if (is_rest) {
            buffer_add(&namer->text, "...");
        } else {
            add_before(namer, child);
            add_after(namer, child);
        }
    }
    buffer_add(&namer->text,
               !has_any && is_prototyped && namer->syntax == SYNTAX_C ? "void)" : ")");
}

static void add_after(struct namer *namer, struct dwarf_entry holder)
{
    struct dwarf_entry type;
    if (!has_room(namer) || !type_of(holder, &type) || !is_derived(namer, &type))
        return;
    uint64_t lengths[TYPE_DIMENSIONS_MAX];
    int tag = dwarf_tag(&type.die);
    size_t count = tag == DW_TAG_array_type ? type_dimensions(&type, lengths) : 0;
    for (size_t i = 0; i < count; i++)
        buffer_format(&namer->text, "[%.0" PRIu64 "]", lengths[i]);
    if (tag == DW_TAG_subroutine_type)
        add_parameters(namer, &type);
    if (is_pointer_like(&type) && needs_parentheses(type))
        buffer_add(&namer->text, ")");
    add_after(namer, type);
}

/* rustc names every type but arrays and the pointers that it makes for itself. */
static void add_rust_type(struct namer *namer, struct dwarf_entry holder)
{
    struct dwarf_entry type;
    uint64_t lengths[TYPE_DIMENSIONS_MAX] = {0};
    if (!has_room(namer) || !type_of(holder, &type)) {
        buffer_add(&namer->text, "?");
    } else if (dwarf_tag(&type.die) == DW_TAG_array_type) {
        buffer_add(&namer->text, "[");
        add_rust_type(namer, type);
        type_dimensions(&type, lengths);
        buffer_format(&namer->text, "; %" PRIu64 "]", lengths[0]);
    } else if (type_is_pointer(&type) && !dwarf_hasattr(&type.die, DW_AT_name)) {
        buffer_add(&namer->text, "*mut ");
        add_rust_type(namer, type);
    } else {
        add_path(namer, type);
    }
}

void type_name_format(struct buffer *text, struct dwarf_entry variable,
                      const struct value_context *context)
{
    struct dwarf_entry type = variable;
    type_of(variable, &type);
    struct namer namer = {.syntax = syntax_of(&type, context)};
    if (namer.syntax == SYNTAX_RUST) {
        add_rust_type(&namer, variable);
    } else {
        add_before(&namer, variable);
        add_after(&namer, variable);
    }
    AUTO_BUFFER struct buffer shortened = {0};
    short_name_format(&shortened, buffer_text(&namer.text));
    buffer_deinit(&namer.text);
    strings_add_capped(text, buffer_text(&shortened), SHOWN_MAX);
}
