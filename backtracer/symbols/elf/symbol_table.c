#include "backtracer/symbols/elf/symbol_table.h"

#include "backtracer/symbols/elf/symbol_name.h"

/* Each costs two more passes over the table. */
enum {
    PIECES_RENAMED_MAX = 64
};

struct loaded_symbols symbol_table_of(const struct elf_file *file, uint32_t type)
{
    const Elf64_Shdr *section = elf_file_section_of_type(file, type);
    if (!section)
        return (struct loaded_symbols){0};
    struct reader symbols = elf_file_contents(file, section);
    struct reader strings =
        elf_file_contents(file, elf64_getshdr(elf_getscn(file->elf, section->sh_link)));
    if (!strings.left || strings.at[strings.left - 1] != '\0')
        return (struct loaded_symbols){0};
    return (struct loaded_symbols){symbols.at, symbols.left / sizeof(Elf64_Sym),
                                   (const char *)strings.at, strings.left};
}

struct loaded_symbols symbol_table_best(const struct elf_file *file)
{
    struct loaded_symbols table = symbol_table_of(file, SHT_SYMTAB);
    return table.count ? table : symbol_table_of(file, SHT_DYNSYM);
}

/* False unless the symbol stands for code. */
static inline bool read_code_symbol(const struct loaded_symbols *table, size_t index,
                                    Elf64_Sym *symbol)
{
    if (!symbol_table_read(table, index, symbol) || symbol->st_shndx == SHN_UNDEF ||
        symbol->st_shndx == SHN_ABS)
        return false;
    /* A label with neither type nor size is as likely to mark the end of something. */
    int type = ELF64_ST_TYPE(symbol->st_info);
    return type == STT_FUNC || type == STT_GNU_IFUNC || (type == STT_NOTYPE && symbol->st_size);
}

static bool is_better(const struct symbol_match *new, const struct symbol_match *old)
{
    if (!old->name || new->start != old->start)
        return !old->name || new->start > old->start;
    int order = COMPARE(new->is_untyped, old->is_untyped);
    if (order == 0)
        order = COMPARE(symbol_name_obscurity(new->name), symbol_name_obscurity(old->name));
    if (order == 0)
        order = COMPARE(new->is_local, old->is_local);
    if (order == 0)
        order = COMPARE(symbol_name_unversioned_length(new->name),
                        symbol_name_unversioned_length(old->name));
    /* Any rule would do that does not depend on the table. This one picks _exit over _Exit. */
    if (order == 0)
        order = strcmp(old->name, new->name);
    return order < 0;
}

void symbol_match_improve(struct symbol_match *match, const char *name, const Elf64_Sym *symbol)
{
    struct symbol_match new = {name, symbol->st_value, ELF64_ST_BIND(symbol->st_info) == STB_LOCAL,
                               .is_untyped = ELF64_ST_TYPE(symbol->st_info) == STT_NOTYPE};
    if (is_better(&new, match) && *name)
        *match = new;
}

static void match_extents(const struct loaded_symbols *table, const struct address_list *addresses,
                          struct symbol_match *matches)
{
    for (size_t i = 0; i < table->count; i++) {
        Elf64_Sym symbol;
        if (!read_code_symbol(table, i, &symbol))
            continue;
        uint64_t end = symbol.st_value + MAX(symbol.st_size, 1);
        struct address_span held = address_list_within(addresses, symbol.st_value, end);
        for (size_t j = held.first; j < held.end; j++)
            symbol_match_improve(&matches[j], table->strings + symbol.st_name, &symbol);
    }
}

/* The address of the one function that is called `name`, or 0. */
static uint64_t find_by_name(const struct loaded_symbols *table, const char *name, size_t length)
{
    uint64_t address = 0;
    for (size_t i = 0; i < table->count; i++) {
        Elf64_Sym symbol;
        if (!read_code_symbol(table, i, &symbol))
            continue;
        const char *its_name = table->strings + symbol.st_name;
        if (strncmp(its_name, name, length) != 0 || its_name[length] != '\0')
            continue;
        if (address && address != symbol.st_value)
            return 0;
        address = symbol.st_value;
    }
    return address;
}

static bool is_piece_of_internal_name(const char *name)
{
    return name && symbol_name_obscurity(name) && !symbol_name_is_mangled(name) &&
           name[symbol_name_stem_length(name)] == '.';
}

/* `_IO_fflush.cold` has no aliases, but the function that it was split from has `fflush`. */
static void rename_piece(const struct loaded_symbols *table, struct symbol_match *piece)
{
    uint64_t address = find_by_name(table, piece->name, symbol_name_stem_length(piece->name));
    struct symbol_match whole = {0};
    if (address)
        match_extents(table, &(struct address_list){&address, 1}, &whole);
    if (whole.name && symbol_name_obscurity(whole.name) < symbol_name_obscurity(piece->name))
        piece->name = whole.name;
}

bool symbol_table_match(const struct loaded_symbols *table, const struct address_list *addresses,
                        struct symbol_match *matches)
{
    match_extents(table, addresses, matches);
    const char *piece = NULL;
    size_t renamed = 0;
    for (size_t i = 0; i < addresses->count; i++) {
        if (i > 0 && piece && matches[i].name == piece) {
            matches[i].name = matches[i - 1].name;
            continue;
        }
        piece = matches[i].name;
        if (is_piece_of_internal_name(piece) && renamed++ < PIECES_RENAMED_MAX)
            rename_piece(table, &matches[i]);
    }
    return renamed <= PIECES_RENAMED_MAX;
}
