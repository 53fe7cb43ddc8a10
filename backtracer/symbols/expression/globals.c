#include "backtracer/symbols/expression/globals.h"

#include <dwarf.h>

#include "backtracer/symbols/dwarf/call_site.h"
#include "backtracer/symbols/expression/definitions.h"
#include "backtracer/symbols/variables/location.h"
#include "backtracer/symbols/variables/types.h"

enum {
    SEARCHES_MAX = 64,
    NAMESPACE_DEPTH_MAX = 16,
    LOWEST_ADDRESS = 4096,
};

/* By its address, or else by the name of its symbol. */
struct wanted {
    uint64_t address;
    const char *symbol;
    uint64_t start;
    struct dwarf_entry variable;
};

static bool holds(const Elf64_Shdr *section, uint64_t address)
{
    return section && address - section->sh_addr < section->sh_size;
}

static bool find_relocation(const struct elf_file *file, uint64_t slot, Elf64_Rela *relocation)
{
    if (!file->elf || !holds(elf_file_section(file, ".got"), slot))
        return false;
    struct reader table = elf_file_contents(file, elf_file_section(file, ".rela.dyn"));
    for (struct reader entry; (entry = reader_take(&table, sizeof *relocation)).at;) {
        memcpy(relocation, entry.at, sizeof *relocation);
        if (relocation->r_offset == slot)
            return true;
    }
    /* The linker has filled it in, or its relocation is packed. */
    const Elf64_Shdr *section = elf_file_section(file, ".got");
    struct reader slots = elf_file_contents(file, section);
    reader_take(&slots, slot - section->sh_addr);
    *relocation = (Elf64_Rela){.r_addend = (int64_t)reader_number(&slots, sizeof slot)};
    return true;
}

static const char *symbol_of(const struct elf_file *file, const Elf64_Rela *relocation)
{
    Elf64_Sym symbol;
    struct loaded_symbols exports = symbol_table_of(file, SHT_DYNSYM);
    size_t index = ELF64_R_SYM(relocation->r_info);
    return index ? symbol_table_read(&exports, index, &symbol) : NULL;
}

const char *globals_import_at(const struct elf_file *image_file, uint64_t slot)
{
    Elf64_Rela relocation;
    return find_relocation(image_file, slot, &relocation) ? symbol_of(image_file, &relocation)
                                                          : NULL;
}

static bool is_at_address(struct source_unit *unit, struct dwarf_entry *variable,
                          struct wanted *wanted)
{
    struct reader expression;
    struct location_operation operation;
    struct dwarf_entry type;
    if (!location_at(unit, variable, DW_AT_location, 0, &expression) ||
        !location_next_operation(unit, &expression, &operation) || operation.atom != DW_OP_addr)
        return false;
    uint64_t start = operation.operand;
    /* clang merges small variables into one block. */
    if (location_next_operation(unit, &expression, &operation)) {
        if (operation.atom != DW_OP_plus_uconst || expression.left)
            return false;
        start += operation.operand;
    }
    if (start < LOWEST_ADDRESS || start > wanted->address || !type_of(*variable, &type) ||
        wanted->address - start >= type_size(type))
        return false;
    wanted->start = start;
    return true;
}

/* A version follows an @, and what a compiler adds to a name follows a dot. */
static bool has_symbol(struct dwarf_entry *variable, const char *symbol)
{
    const char *name = call_site_function_name(*variable);
    size_t length = strcspn(symbol, "@.");
    return name && strncmp(name, symbol, length) == 0 && !name[length];
}

static bool search_in(struct source_unit *unit, struct dwarf_entry parent, int depth,
                      struct wanted *wanted)
{
    struct dwarf_entry child;
    for (bool more = dwarf_entry_child(&parent, &child); more; more = dwarf_entry_next(&child)) {
        int tag = dwarf_tag(&child.die);
        if (tag == DW_TAG_namespace && depth < NAMESPACE_DEPTH_MAX &&
            search_in(unit, child, depth + 1, wanted))
            return true;
        if (tag == DW_TAG_variable &&
            (wanted->symbol ? dwarf_entry_inherit(&(struct dwarf_entry){child.file, child.die},
                                                  DW_AT_external) &&
                                  has_symbol(&child, wanted->symbol)
                            : is_at_address(unit, &child, wanted))) {
            wanted->variable = child;
            return true;
        }
    }
    return false;
}

static void find_symbol(const struct loaded_symbols *table, struct wanted *wanted)
{
    for (size_t i = 0; i < table->count && !wanted->symbol; i++) {
        Elf64_Sym symbol;
        const char *name = symbol_table_read(table, i, &symbol);
        if (name && ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT &&
            wanted->address - symbol.st_value < symbol.st_size) {
            wanted->symbol = name;
            wanted->start = symbol.st_value;
        }
    }
}

static bool search(struct globals *globals, struct wanted *wanted)
{
    struct source_unit *unit = globals->unit;
    if (!wanted->symbol && search_in(unit, unit->tree.root, 0, wanted))
        return true;
    find_symbol(&globals->symbols, wanted);
    if (!wanted->symbol)
        return false;
    if (search_in(unit, unit->tree.root, 0, wanted))
        return true;
    /* After LTO, the declarations are in the unit that the function came from. */
    struct dwarf_entry origin = globals->function, root;
    if (dwarf_entry_inherit(&origin, DW_AT_name) && origin.die.cu != unit->tree.root.die.cu) {
        root.file = origin.file;
        if (dwarf_diecu(&origin.die, &root.die, NULL, NULL) && search_in(NULL, root, 0, wanted))
            return true;
    }
    /* clang declares none. */
    if (!definitions_can_search(globals->source))
        return false;
    for (size_t cursor = 0; (unit = source_lookup_next_unit(globals->source, &cursor));) {
        if (search_in(unit, unit->tree.root, 0, wanted))
            return true;
    }
    return false;
}

bool globals_find(struct globals *globals, const struct sum *address, struct binding *binding)
{
    struct wanted wanted = {(uint64_t)address->offset};
    struct atom *slot = NULL;
    for (size_t i = 0; i < address->count && !slot; i++) {
        struct atom *atom = address->terms[i].atom;
        Elf64_Rela relocation;
        if (atom->kind == ATOM_FRAME)
            return false;
        if (atom->kind != ATOM_LOAD || !sum_is_constant(&atom->address) ||
            !find_relocation(globals->image_file, (uint64_t)atom->address.offset, &relocation))
            continue;
        slot = atom;
        wanted = (struct wanted){relocation.r_addend, symbol_of(globals->image_file, &relocation)};
    }
    if ((wanted.address < LOWEST_ADDRESS && !wanted.symbol) ||
        globals->search_count++ >= SEARCHES_MAX || !search(globals, &wanted))
        return false;
    struct sum start = sum_constant(wanted.start);
    if (slot)
        start = sum_add(sum_constant(wanted.start - wanted.address), 1, sum_of_atom(slot));
    *binding = (struct binding){wanted.variable, true, start};
    return true;
}
