#include "backtracer/symbols/calls/stub_call.h"

#include "backtracer/arch/direct_call.h"
#include "backtracer/symbols/elf/plt_names.h"
#include "backtracer/symbols/elf/symbol_name.h"

static struct reader code_before(const struct elf_file *file, uint64_t end)
{
    for (Elf_Scn *each = NULL; file->elf && (each = elf_nextscn(file->elf, each));) {
        const Elf64_Shdr *section = elf64_getshdr(each);
        struct reader code = elf_file_contents(file, section);
        if (section->sh_flags & SHF_EXECINSTR && end - section->sh_addr - 1 < code.left)
            return reader_take(&code, end - section->sh_addr);
    }
    return (struct reader){0};
}

const char *stub_call_name(const struct elf_file *image_file, uint64_t return_address,
                           struct arena *arena)
{
    struct reader code = code_before(image_file, return_address);
    uint64_t target = direct_call_target(code.at, code.left, return_address);
    struct symbol_match stub = {0};
    if (target)
        plt_names_match(image_file, &(struct elf_file){0}, &(struct address_list){&target, 1},
                        &stub, arena);
    return stub.name ? arena_substring(arena, stub.name, symbol_name_unversioned_length(stub.name))
                     : NULL;
}
