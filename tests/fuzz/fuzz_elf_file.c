/* The input is an ELF file: its sections, its build ID and its symbol tables. */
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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(elf_file_close) struct elf_file file = {0};
    if (elf_file_open_part(&file, reader_over(fuzz_copy(data, size), size), NULL))
        return 0;
    REQUIRE(strlen(file.build_id) % 2 == 0);
    name_from_table(&file, SHT_SYMTAB);
    name_from_table(&file, SHT_DYNSYM);
    const Elf64_Shdr *lines = elf_file_section(&file, ".debug_line");
    REQUIRE(!lines || (lines->sh_offset <= size && lines->sh_size <= size - lines->sh_offset));
    return 0;
}
