#include "backtracer/symbols/elf/plt_names.h"

#include "backtracer/arch/arch.h"
#include "backtracer/arch/plt.h"
#include "backtracer/base/address_table.h"
#include "backtracer/symbols/elf/symbol_name.h"

bool plt_names_is_stub_section(const struct elf_file *file, const Elf64_Shdr *section)
{
    static const char *const stub_sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    size_t names;
    if (!(section->sh_flags & SHF_EXECINSTR) || elf_getshdrstrndx(file->elf, &names) != 0)
        return false;
    const char *name = elf_strptr(file->elf, names, section->sh_name);
    for (size_t i = 0; name && i < COUNT_OF(stub_sections); i++) {
        if (strcmp(name, stub_sections[i]) == 0)
            return true;
    }
    return false;
}

struct plt_lookup {
    const struct elf_file *image_file, *debug_file;
    struct arena *arena;
};

static bool take_relocation(struct reader *table, Elf64_Rela *relocation)
{
    struct reader entry = reader_take(table, sizeof *relocation);
    if (entry.left)
        memcpy(relocation, entry.at, sizeof *relocation);
    return entry.left;
}

bool plt_names_has_stub(const struct elf_file *file, const char *function)
{
    if (!file->elf)
        return false;
    struct loaded_symbols exports = symbol_table_of(file, SHT_DYNSYM);
    struct reader table = elf_file_contents(file, elf_file_section(file, ".rela.plt"));
    for (Elf64_Rela relocation; take_relocation(&table, &relocation);) {
        Elf64_Sym symbol;
        size_t index = ELF64_R_SYM(relocation.r_info);
        const char *name =
            index < exports.count ? symbol_table_read(&exports, index, &symbol) : NULL;
        if (name && strcmp(name, function) == 0)
            return true;
    }
    return false;
}

/* 0 if there is none. */
static uint64_t slot_of(const struct elf_file *file, struct plt_stub stub)
{
    if (stub.kind != PLT_BY_INDEX)
        return stub.key;
    struct reader table = elf_file_contents(file, elf_file_section(file, ".rela.plt"));
    Elf64_Rela relocation;
    reader_take(&table, stub.key * sizeof relocation);
    return take_relocation(&table, &relocation) ? relocation.r_offset : 0;
}

static const char *function_of(const struct plt_lookup *lookup, const Elf64_Rela *relocation)
{
    Elf64_Sym symbol;
    struct loaded_symbols exports = symbol_table_of(lookup->image_file, SHT_DYNSYM);
    if (ELF64_R_SYM(relocation->r_info))
        return symbol_table_read(&exports, ELF64_R_SYM(relocation->r_info), &symbol);

    /* The image's own indirect function is known only by the address of its resolver. */
    struct loaded_symbols tables[] = {exports, symbol_table_of(lookup->image_file, SHT_SYMTAB),
                                      symbol_table_of(lookup->debug_file, SHT_SYMTAB)};
    struct symbol_match best = {0};
    for (const struct loaded_symbols *table = tables; table < tables + COUNT_OF(tables); table++) {
        for (size_t i = 0; i < table->count; i++) {
            const char *name = symbol_table_read(table, i, &symbol);
            if (!name || ELF64_ST_TYPE(symbol.st_info) != STT_GNU_IFUNC ||
                symbol.st_value != (uint64_t)relocation->r_addend)
                continue;
            /* A weak alias ranks low, or strchr's stub would be that of index. */
            if (ELF64_ST_BIND(symbol.st_info) == STB_WEAK)
                symbol.st_info = ELF64_ST_INFO(STB_LOCAL, STT_GNU_IFUNC);
            symbol_match_improve(&best, name, &symbol);
        }
    }
    return best.name;
}

/* `slots` leads from the address of a pointer to where its name is wanted. */
static void name_slots(const struct plt_lookup *lookup, const struct address_table *slots)
{
    const struct elf_file *file = lookup->image_file;
    for (Elf_Scn *each = NULL; (each = elf_nextscn(file->elf, each));) {
        const Elf64_Shdr *section = elf64_getshdr(each);
        if (section->sh_type != SHT_RELA || !(section->sh_flags & SHF_ALLOC))
            continue;
        struct reader table = elf_file_contents(file, section);
        for (Elf64_Rela relocation; take_relocation(&table, &relocation);) {
            const char **wanted = address_table_get(slots, relocation.r_offset);
            if (!wanted || *wanted)
                continue;
            const char *name = function_of(lookup, &relocation);
            *wanted = !name ? ""
                            : arena_format(lookup->arena, "%.*s" SYMBOL_STUB_SUFFIX,
                                           (int)symbol_name_unversioned_length(name), name);
        }
    }
}

static void match_section(const struct plt_lookup *lookup, const Elf64_Shdr *header,
                          const struct address_list *addresses, struct symbol_match *matches)
{
    struct reader code = elf_file_contents(lookup->image_file, header);
    struct plt_section section = {code.at, code.left, header->sh_addr};
    struct address_span held =
        address_list_within(addresses, section.address, section.address + section.size);
    if (held.first == held.end)
        return;

    struct found {
        uint64_t start;
        const char **name;
    } *found = arena_alloc(lookup->arena, (held.end - held.first) * sizeof *found);
    CLEANUP(address_table_deinit) struct address_table slots = {0};
    for (size_t i = held.first; i < held.end; i++) {
        struct plt_stub stub = plt_stub_at(&section, addresses->at[i] - section.address);
        uint64_t slot = slot_of(lookup->image_file, stub);
        if (slot && !address_table_get(&slots, slot))
            address_table_put(&slots, slot, arena_alloc(lookup->arena, sizeof(const char *)));
        found[i - held.first] = (struct found){stub.start, address_table_get(&slots, slot)};
    }
    name_slots(lookup, &slots);
    for (size_t i = held.first; i < held.end; i++, found++) {
        if (found->name && *found->name && **found->name)
            matches[i] = (struct symbol_match){*found->name, found->start};
    }
}

void plt_names_match(const struct elf_file *image_file, const struct elf_file *debug_file,
                     const struct address_list *addresses, struct symbol_match *matches,
                     struct arena *arena)
{
    if (!image_file->elf || elf64_getehdr(image_file->elf)->e_machine != arch.elf_machine)
        return;
    struct plt_lookup lookup = {image_file, debug_file, arena};
    for (Elf_Scn *each = NULL; (each = elf_nextscn(image_file->elf, each));) {
        if (plt_names_is_stub_section(image_file, elf64_getshdr(each)))
            match_section(&lookup, elf64_getshdr(each), addresses, matches);
    }
}
