#include "backtracer/symbols/calls/function_symbols.h"

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/elf/symbol_name.h"

static const char wrapper_prefix[] = "__wrap_";

/* NULL unless the symbol may be a function's. */
static inline const char *read_symbol(const struct loaded_symbols *table, size_t index,
                                      Elf64_Sym *symbol)
{
    const char *name = symbol_table_read(table, index, symbol);
    int type = name ? ELF64_ST_TYPE(symbol->st_info) : STT_OBJECT;
    return type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE ? name : NULL;
}

bool function_symbols_are_alike(const char *one, const char *other)
{
    if (*one != *other)
        return false;
    size_t length = symbol_name_stem_length(one);
    return strncmp(one, other, length) == 0 && length == symbol_name_stem_length(other);
}

/* gcc's DWARF names a constructor or destructor as a whole by C4 or D4, which no symbol has. */
static bool is_variant(const char *symbol, const char *name)
{
    size_t at = 0;
    while (name[at] && symbol[at] == name[at])
        at++;
    return at > 2 && name[at] == '4' && (symbol[at] == '1' || symbol[at] == '2') &&
           (name[at - 1] == 'C' || name[at - 1] == 'D') && symbol_name_is_mangled(name) &&
           function_symbols_are_alike(symbol + at + 1, name + at + 1);
}

/* Whether the demangler reads the digit at `at` as the kind of a constructor or destructor. */
static bool is_kind_of_variant(const char *one, const char *other, size_t at)
{
    AUTO_FREE char *first = alloc_format("%.*sEv", (int)at + 1, one);
    AUTO_FREE char *second = alloc_format("%.*sEv", (int)at + 1, other);
    AUTO_BUFFER struct buffer first_text = {0};
    AUTO_BUFFER struct buffer second_text = {0};
    symbol_name_format(&first_text, first, true);
    symbol_name_format(&second_text, second, true);
    return strcmp(buffer_text(&first_text), buffer_text(&second_text)) == 0;
}

/*
 * The variants for a complete object and for a base. Only what comes before the difference is
 * demangled: the rest may be newer than the demangler, as a `requires` clause is.
 */
static bool are_sibling_variants(const char *one, const char *other)
{
    size_t at = 0;
    while (one[at] && one[at] == other[at])
        at++;
    return at > 2 && at < SYMBOL_NAME_MAX / 2 &&
           ((one[at] == '1' && other[at] == '2') || (one[at] == '2' && other[at] == '1')) &&
           (one[at - 1] == 'C' || one[at - 1] == 'D') &&
           function_symbols_are_alike(one + at + 1, other + at + 1) &&
           is_kind_of_variant(one, other, at);
}

/* gcc gives a function with a trailing `requires` clause an alias that is mangled without it. */
static bool adds_constraint(const char *name, const char *alias)
{
    size_t length = strlen(alias);
    return symbol_name_is_mangled(alias) && strncmp(name, alias, length) == 0 &&
           name[length] == 'Q';
}

static bool are_of_one_function(const char *one, const char *other)
{
    return are_sibling_variants(one, other) || adds_constraint(one, other) ||
           adds_constraint(other, one);
}

/* Whether the last part of a mangled name, of what is local to a file, is `name`. */
static bool ends_with_part(const char *symbol, const char *name)
{
    bool is_nested = strncmp(symbol, "_ZN", 3) == 0;
    if ((!is_nested && strncmp(symbol, "_ZL", 3) != 0) || !strstr(symbol, name))
        return false;
    AUTO_FREE char *part = alloc_format("%zu%s%s", strlen(name), name, is_nested ? "E" : "");
    return is_nested ? strstr(symbol, part) != NULL : strncmp(symbol + 3, part, strlen(part)) == 0;
}

bool function_symbols_may_mean(const char *symbol, const char *name)
{
    return function_symbols_are_alike(symbol, name) || is_variant(symbol, name) ||
           are_of_one_function(symbol, name) || ends_with_part(symbol, name);
}

static void append(struct name_list *list, const char *name, struct arena *arena)
{
    if ((list->count & (list->count - 1)) == 0) {
        const char **names = arena_alloc(arena, MAX(1, 2 * list->count) * sizeof *names);
        for (size_t i = 0; i < list->count; i++)
            names[i] = list->names[i];
        list->names = names;
    }
    list->names[list->count++] = name;
}

/* Libraries give their functions weak and reserved names besides. */
static bool looks_like_alias(const char *name, const Elf64_Sym *symbol)
{
    return !symbol_name_is_mangled(name) &&
           (ELF64_ST_BIND(symbol->st_info) == STB_WEAK || symbol_name_obscurity(name) > 1);
}

/* The variants of a constructor, or the pieces of a function, all read the same. */
static void keep_distinct(struct name_list *list)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    AUTO_BUFFER struct buffer text = {0};
    const char *shown[FUNCTION_SYMBOLS_MAX];
    size_t kept = 0;
    for (size_t i = 0; list->count > 1 && i < list->count; i++) {
        buffer_truncate(&text, 0);
        symbol_name_format(&text, list->names[i], true);
        size_t same = 0;
        while (same < kept && strcmp(shown[same], buffer_text(&text)) != 0 &&
               !are_of_one_function(list->names[same], list->names[i]))
            same++;
        if (same == kept) {
            shown[kept] = arena_string(&arena, buffer_text(&text));
            list->names[kept++] = list->names[i];
        }
    }
    list->count = list->count > 1 ? kept : list->count;
}

void function_symbols_find(const struct loaded_symbols *table, const struct address_list *addresses,
                           const struct symbol_match *matches, struct function_symbols *found,
                           struct arena *arena)
{
    for (size_t i = 0; i < table->count; i++) {
        Elf64_Sym symbol;
        const char *name = read_symbol(table, i, &symbol);
        if (!name || symbol.st_shndx == SHN_UNDEF)
            continue;
        struct address_span held =
            address_list_within(addresses, symbol.st_value, symbol.st_value + symbol.st_size);
        for (size_t j = held.first; j < held.end; j++) {
            /* mold names its stubs, as in puts$plt. */
            if (matches[j].start != symbol.st_value || found[j].all.count == FUNCTION_SYMBOLS_MAX ||
                strstr(name, "$plt"))
                continue;
            append(&found[j].all, name, arena);
            found[j].has_global |= ELF64_ST_BIND(symbol.st_info) != STB_LOCAL;
            if (!strchr(name, '@'))
                append(looks_like_alias(name, &symbol) ? &found[j].doubtful : &found[j].distinct,
                       name, arena);
        }
    }
    for (size_t i = 0; i < addresses->count; i++)
        keep_distinct(&found[i].distinct);
}

/* A name without a version fits any. */
static bool is_called(const char *symbol, const char *name, size_t length)
{
    if (*symbol != *name || strncmp(symbol, name, length) != 0)
        return false;
    const char *rest = symbol + length, *version = name + length;
    if (*rest == '@' && *version)
        return strcmp(rest + strspn(rest, "@"), version + strspn(version, "@")) == 0;
    return !*rest || *rest == '@' || strncmp(rest, ".lto_priv.", strlen(".lto_priv.")) == 0 ||
           strncmp(rest, ".llvm.", strlen(".llvm.")) == 0;
}

static void add_candidate(struct resolved_target *resolved, const char *name,
                          const Elf64_Sym *symbol)
{
    if (resolved->kind == NODE_ABSENT && symbol->st_shndx == SHN_UNDEF)
        *resolved = (struct resolved_target){NODE_IMPORTED, .symbol = name};
    else if (resolved->kind == NODE_ABSENT && symbol->st_size)
        *resolved = (struct resolved_target){NODE_OPAQUE, symbol->st_value, name};
    else if (resolved->kind != NODE_OPAQUE || resolved->address != symbol->st_value)
        resolved->kind = NODE_UNKNOWN;
}

static bool starts_function(const struct loaded_symbols *table, uint64_t address)
{
    for (size_t i = 0; i < table->count; i++) {
        Elf64_Sym symbol;
        if (read_symbol(table, i, &symbol) && symbol.st_value == address && symbol.st_size)
            return true;
    }
    return false;
}

struct resolved_target function_symbols_resolve(const struct loaded_symbols *table,
                                                const struct call_target *target)
{
    struct resolved_target unknown = {NODE_UNKNOWN}, global = {NODE_ABSENT}, local = {NODE_ABSENT},
                           implied = {NODE_ABSENT};
    const char *wanted = target->name ? target->name : "";
    size_t length = symbol_name_unversioned_length(wanted), prefix = strlen(wrapper_prefix);
    if (!table->count || (!target->name && !starts_function(table, target->address)))
        return unknown;
    for (size_t i = 0; length && i < table->count; i++) {
        Elf64_Sym symbol;
        const char *name = read_symbol(table, i, &symbol);
        if (!name)
            continue;
        /* The linker's --wrap sends calls elsewhere, and the DWARF does not know. */
        if (target->kind == TARGET_OWN && name[0] == '_' &&
            strncmp(name, wrapper_prefix, prefix) == 0 && is_called(name + prefix, wanted, length))
            return unknown;
        bool is_local = ELF64_ST_BIND(symbol.st_info) == STB_LOCAL;
        /* A piece or a copy has an entry of its own in the DWARF. */
        if (!target->address && name[0] == '_' &&
            (is_variant(name, wanted) || (is_local && ends_with_part(name, wanted))) &&
            !strchr(name, '.') && (target->kind == TARGET_OWN))
            add_candidate(&implied, name, &symbol);
        if (!is_called(name, wanted, length) ||
            (target->kind == TARGET_EXPORT && (is_local || symbol.st_shndx == SHN_UNDEF)))
            continue;
        if (ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC)
            return unknown;
        add_candidate(is_local ? &local : &global, name, &symbol);
    }
    /* A weak definition that another has overridden keeps its code, but loses its symbol. */
    if (target->address && (global.kind != NODE_OPAQUE || global.address == target->address ||
                            starts_function(table, target->address)))
        return (struct resolved_target){NODE_OPAQUE, target->address};
    /* A name that is both may be a static function of the caller's own file. */
    if (global.kind != NODE_ABSENT && local.kind != NODE_ABSENT && global.address != local.address)
        return unknown;
    struct resolved_target named = global.kind == NODE_ABSENT ? local : global;
    if (named.kind == NODE_ABSENT)
        return implied;
    return implied.kind == NODE_ABSENT ? named : unknown;
}
