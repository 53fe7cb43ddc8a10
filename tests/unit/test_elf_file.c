#include "backtracer/base/alloc.h"
#include "backtracer/symbols/elf/elf_file.h"
#include "tests/unit/unit.h"

/* Opens a file that has two empty section headers at `offset`. */
static const char *open_with_sections_at(uint64_t offset)
{
    size_t size = offset + 2 * sizeof(Elf64_Shdr);
    Elf64_Ehdr *header = alloc_zeroed(size, 1);
    *header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_shoff = offset,
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = 2,
    };
    CLEANUP(elf_file_close) struct elf_file file = {0};
    return elf_file_open_part(&file, reader_over(header, size), NULL);
}

TEST(refuses_misaligned_section_headers)
{
    assert_null(open_with_sections_at(sizeof(Elf64_Ehdr)));
    assert_string_equal(open_with_sections_at(sizeof(Elf64_Ehdr) + 1),
                        "its section headers are misaligned");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(refuses_misaligned_section_headers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
