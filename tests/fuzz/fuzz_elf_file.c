/* The input is an ELF file: its sections, its build ID, its symbol tables and its stubs. */
#include "backtracer/symbols/elf/nearest_symbol.h"
#include "backtracer/symbols/elf/plt_names.h"
#include "backtracer/symbols/elf/symbol_table.h"
#include "tests/fuzz/fuzz.h"

static void name_from_table(const struct elf_file *file, uint32_t type)
{
    struct loaded_symbols table = symbol_table_of(file, type);
    struct address_list addresses = fuzz_addresses();
    struct symbol_match matches[FUZZ_ADDRESS_COUNT] = {0};
    symbol_table_match(&table, &addresses, matches);
    for (size_t i = 0; i < addresses.count; i++) {
        REQUIRE(!matches[i].name || matches[i].start <= addresses.at[i]);
        fuzz_touch(matches[i].name);
    }
}

/* Every section's start is asked for, since that is where stubs and labels are. */
static void name_unlisted_code(const struct elf_file *file)
{
    for (Elf_Scn *each = NULL; (each = elf_nextscn(file->elf, each));) {
        uint64_t offsets[64];
        struct symbol_match matches[COUNT_OF(offsets)] = {0};
        for (size_t i = 0; i < COUNT_OF(offsets); i++)
            offsets[i] = MIN(elf64_getshdr(each)->sh_addr, INT64_MAX) + 3 * i;
        struct address_list addresses = {offsets, COUNT_OF(offsets)};
        CLEANUP(arena_deinit) struct arena names = {0};
        plt_names_match(file, file, &addresses, matches, &names);
        nearest_symbol_match(file, file, &addresses, matches);
        for (size_t i = 0; i < addresses.count; i++) {
            REQUIRE(!matches[i].is_guess || matches[i].start <= offsets[i]);
            fuzz_touch(matches[i].name);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(elf_file_close) struct elf_file file = {0};
    if (elf_file_open_part(&file, reader_over(fuzz_copy(data, size), size), NULL))
        return 0;
    REQUIRE(strlen(file.build_id) % 2 == 0);
    name_from_table(&file, SHT_SYMTAB);
    name_from_table(&file, SHT_DYNSYM);
    name_unlisted_code(&file);
    const Elf64_Shdr *lines = elf_file_section(&file, ".debug_line");
    REQUIRE(!lines || (lines->sh_offset <= size && lines->sh_size <= size - lines->sh_offset));
    return 0;
}
