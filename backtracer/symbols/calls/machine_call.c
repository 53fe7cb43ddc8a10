#include "backtracer/symbols/calls/machine_call.h"

#include "backtracer/arch/direct_call.h"
#include "backtracer/symbols/elf/plt_names.h"
#include "backtracer/symbols/elf/symbol_name.h"

/* Returns the section's code before `address`, and leaves the rest in `after`. */
static struct reader split_code(const struct elf_file *file, uint64_t address, struct reader *after)
{
    for (Elf_Scn *each = NULL; file->elf && (each = elf_nextscn(file->elf, each));) {
        const Elf64_Shdr *section = elf64_getshdr(each);
        *after = elf_file_contents(file, section);
        if (section->sh_flags & SHF_EXECINSTR && address - section->sh_addr < after->left)
            return reader_take(after, address - section->sh_addr);
    }
    return *after = (struct reader){0};
}

uint64_t machine_call_target(const struct elf_file *image_file, uint64_t end)
{
    struct reader after, code = split_code(image_file, end, &after);
    return direct_call_target(code.at, code.left, end);
}

uint64_t machine_call_jump(const struct elf_file *image_file, uint64_t start)
{
    struct reader code;
    split_code(image_file, start, &code);
    return code.at ? direct_jump_target(code.at, code.left, start) : 0;
}

const char *machine_call_import(const struct elf_file *image_file, uint64_t return_address,
                                struct arena *arena)
{
    uint64_t target = machine_call_target(image_file, return_address);
    struct symbol_match stub = {0};
    if (target)
        plt_names_match(image_file, &(struct elf_file){0}, &(struct address_list){&target, 1},
                        &stub, arena);
    return stub.name ? arena_substring(arena, stub.name, symbol_name_unversioned_length(stub.name))
                     : NULL;
}
