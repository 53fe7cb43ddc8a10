#include "backtracer/symbols/dwarf/function_name.h"

#include <dwarf.h>

#include "backtracer/symbols/dwarf/range_table.h"
#include "backtracer/symbols/dwarf/scope.h"
#include "backtracer/symbols/elf/symbol_name.h"

enum {
    ORIGINS_MAX = 16,
    QUALIFIERS_MAX = 32
};

/* What an entry is called, by itself or by the entries that it is an instance of. */
struct identity {
    const char *name;
    const char *mangled_name;
    const char *plain_linkage_name; /* as by #[export_name], or an asm label in C */
    bool has_linkage_name;          /* even if the string is not loaded yet */
    bool is_cut_short;              /* by a cap, on the way to it or to a qualifier */
    struct dwarf_entry declaration;
};

static struct identity identify(struct dwarf_entry entry)
{
    static const unsigned linkage_attributes[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name};
    struct identity identity = {0};
    for (int i = 0; i < ORIGINS_MAX; i++) {
        identity.declaration = entry;
        for (size_t j = 0; j < COUNT_OF(linkage_attributes); j++) {
            if (!dwarf_hasattr(&entry.die, linkage_attributes[j]))
                continue;
            identity.has_linkage_name = true;
            const char *name = dwarf_entry_string(&entry, linkage_attributes[j]);
            if (name && symbol_name_is_mangled(name)) {
                identity.mangled_name = name;
                return identity;
            }
            identity.plain_linkage_name = name;
        }
        if (!identity.name)
            identity.name = dwarf_entry_string(&entry, DW_AT_name);
        if (!dwarf_entry_follow(&identity.declaration, DW_AT_abstract_origin, &entry) &&
            !dwarf_entry_follow(&identity.declaration, DW_AT_specification, &entry))
            return identity;
    }
    identity.is_cut_short = true;
    return identity;
}

static bool is_c(Dwarf_Die *root)
{
    int language = dwarf_srclang(root);
    return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
           language == DW_LANG_C11;
}

static int language_of(struct identity *identity)
{
    Dwarf_Die root;
    return dwarf_diecu(&identity->declaration.die, &root, NULL, NULL) ? dwarf_srclang(&root) : -1;
}

static bool is_fortran(int language)
{
    enum {
        FORTRAN_18 = 0x2d, /* not in every dwarf.h */
        FORTRAN_23 = 0x41
    };
    return language == DW_LANG_Fortran77 || language == DW_LANG_Fortran90 ||
           language == DW_LANG_Fortran95 || language == DW_LANG_Fortran03 ||
           language == DW_LANG_Fortran08 || language == FORTRAN_18 || language == FORTRAN_23;
}

/* The last child that starts at or before `target`. */
static bool child_towards(Dwarf_Die *parent, const struct dwarf_entry *entry, Dwarf_Die *child)
{
    const Dwarf_Die *target = &entry->die;
    if (!range_table_landmark(parent, entry, child) && dwarf_child(parent, child) != 0)
        return false;
    for (Dwarf_Die next; child->addr != target->addr && dwarf_siblingof(child, &next) == 0 &&
                         next.addr <= target->addr;)
        *child = next;
    return true;
}

/* The namespace, type or function around `entry`. A DIE does not know its parent. */
static bool find_qualifier(struct dwarf_entry *entry, struct dwarf_entry *qualifier)
{
    Dwarf_Die at, child;
    if (!dwarf_diecu(&entry->die, &at, NULL, NULL) || is_c(&at))
        return false;
    bool found = false;
    for (int depth = 0; depth < SCOPE_DEPTH_MAX && child_towards(&at, entry, &child); depth++) {
        if (child.addr == entry->die.addr)
            return found;
        at = child;
        if (dwarf_tag(&at) != DW_TAG_lexical_block) {
            *qualifier = (struct dwarf_entry){entry->file, at};
            found = true;
        }
    }
    return false;
}

/* `member` is the name of what is being qualified. */
static const char *name_of_unnamed(struct dwarf_entry *entry, const char *member)
{
    if (dwarf_tag(&entry->die) == DW_TAG_namespace)
        return "(anonymous namespace)";
    bool is_call = member && strncmp(member, "operator()", strlen("operator()")) == 0;
    return is_call ? "{lambda}" : "{unnamed type}";
}

static void append_qualifiers(struct buffer *text, struct identity *member, int depth)
{
    struct dwarf_entry entry;
    if (!find_qualifier(&member->declaration, &entry))
        return;
    if (depth == QUALIFIERS_MAX) {
        member->is_cut_short = true;
        return;
    }
    struct identity qualifier = identify(entry);
    if (qualifier.mangled_name) {
        symbol_name_format(text, qualifier.mangled_name, true);
    } else {
        append_qualifiers(text, &qualifier, depth + 1);
        const char *name = qualifier.name ? qualifier.name : name_of_unnamed(&entry, member->name);
        symbol_name_format(text, name, true);
    }
    member->is_cut_short |= qualifier.is_cut_short;
    buffer_add(text, language_of(member) == DW_LANG_D ? "." : "::");
}

static bool symbol_is_better(const char *symbol, struct identity *identity)
{
    /* Rust's own backtraces say rust_begin_unwind. In C, such a label is a header's trick. */
    if (identity->plain_linkage_name && strcmp(symbol, identity->plain_linkage_name) == 0 &&
        language_of(identity) == DW_LANG_Rust)
        return true;
    const char *name = identity->name;
    /* gcc gives no linkage name to what is local to a file, but its symbol has all of it. */
    if (!name || symbol_name_is_mangled(symbol))
        return true;
    /* A library defines __libc_malloc, and its users know that by the alias malloc. */
    size_t obscurity = symbol_name_obscurity(name);
    return obscurity > 0 && symbol_name_obscurity(symbol) <= obscurity;
}

bool function_name_format(struct buffer *text, const struct dwarf_entry *function,
                          const char *symbol, bool demangle)
{
    struct identity identity = identify(*function);
    /* Fortran's symbols leave out the procedure around an inner one, and a program's name. */
    bool goes_by_scopes = demangle && is_fortran(language_of(&identity));
    if (identity.mangled_name) {
        symbol_name_format(text, identity.mangled_name, demangle);
    } else if (symbol && !(goes_by_scopes && identity.name) &&
               symbol_is_better(symbol, &identity)) {
        symbol_name_format(text, symbol, demangle);
    } else {
        /* Also while the name is still missing, so that all the strings become pending at once. */
        size_t start = text->length;
        if (goes_by_scopes || (demangle && !symbol && !identity.has_linkage_name))
            append_qualifiers(text, &identity, 0);
        if (identity.name)
            symbol_name_format(text, identity.name, demangle);
        else
            buffer_truncate(text, start);
    }
    return !identity.is_cut_short;
}
