#include "backtracer/unwind/file_cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"
#include "backtracer/target/process.h"

struct file_tables {
    struct file_tables *next;
    const struct image *image;
    Elf *elf;
    Dwarf *dwarf;
    Dwarf_CFI *eh_frame;
};

/* What the rules of one frame are applied to. */
struct frame_state {
    struct page_cache *memory;
    const struct registers *registers;
    uint64_t cfa;
};

/* libdw would inflate every section to give us this one, so a compressed file is passed over. */
static bool has_plain_debug_frame(Elf *elf)
{
    size_t names;
    bool found = false;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return false;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        const char *name = header ? elf_strptr(elf, names, header->sh_name) : NULL;
        if (!name || (header->sh_flags & SHF_COMPRESSED))
            return false;
        found |= strcmp(name, ".debug_frame") == 0;
    }
    return found;
}

static struct file_tables *tables_for(struct file_cfi *cfi, struct process *process,
                                      struct image *image)
{
    for (struct file_tables *tables = cfi->opened; tables; tables = tables->next) {
        if (tables->image == image)
            return tables;
    }
    struct file_tables *tables = alloc_zeroed(1, sizeof *tables);
    *tables = (struct file_tables){.next = cfi->opened, .image = image};
    cfi->opened = tables;

    elf_version(EV_CURRENT);
    int fd = image_file(image, process->target);
    tables->elf = fd >= 0 ? elf_begin(fd, ELF_C_READ_MMAP, NULL) : NULL;
    if (!tables->elf)
        return tables;
    tables->eh_frame = dwarf_getcfi_elf(tables->elf);
    if (has_plain_debug_frame(tables->elf))
        tables->dwarf = dwarf_begin_elf(tables->elf, DWARF_C_READ, NULL);
    return tables;
}

void file_cfi_deinit(struct file_cfi *cfi)
{
    while (cfi->opened) {
        struct file_tables *tables = cfi->opened;
        cfi->opened = tables->next;
        dwarf_cfi_end(tables->eh_frame);
        dwarf_end(tables->dwarf);
        elf_end(tables->elf);
        free(tables);
    }
}

static bool from_register(const struct frame_state *state, uint64_t number, uint64_t offset,
                          uint64_t *value)
{
    if (!registers_has(state->registers, number))
        return false;
    *value = state->registers->values[number] + offset;
    return true;
}

/* Compilers write only straight chains of these few operations for functions. */
static bool apply(const struct frame_state *state, const Dwarf_Op *op, uint64_t *value)
{
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
        return from_register(state, op->atom - DW_OP_breg0, op->number, value);
    switch (op->atom) {
    case DW_OP_bregx:
        return from_register(state, op->number, op->number2, value);
    case DW_OP_regx:
        return from_register(state, op->number, 0, value);
    case DW_OP_call_frame_cfa:
        *value = state->cfa;
        return true;
    case DW_OP_plus_uconst:
        *value += op->number;
        return true;
    case DW_OP_deref:
        return page_cache_read_word(state->memory, *value, value);
    default:
        return op->atom == DW_OP_stack_value;
    }
}

static bool evaluate(const struct frame_state *state, const Dwarf_Op *ops, size_t count,
                     uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < count; i++) {
        if (!apply(state, &ops[i], value))
            return false;
    }
    return count > 0;
}

/* STEP_OUTERMOST if the rules leave the register undefined. */
static enum step_result recover(const struct frame_state *state, Dwarf_Frame *rules, int number,
                                uint64_t *value)
{
    Dwarf_Op storage[3];
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_frame_register(rules, number, storage, &ops, &count) != 0)
        return STEP_FAILED;
    if (!count && ops)
        return STEP_OUTERMOST;
    if (!count)
        return from_register(state, (uint64_t)number, 0, value) ? STEP_FOUND_CALLER : STEP_FAILED;

    bool is_value = ops[count - 1].atom == DW_OP_stack_value || ops[count - 1].atom == DW_OP_regx;
    bool recovered = evaluate(state, ops, count, value) &&
                     (is_value || page_cache_read_word(state->memory, *value, value));
    return recovered ? STEP_FOUND_CALLER : STEP_FAILED;
}

static enum step_result follow_rules(struct frame_state *state, Dwarf_Frame *rules,
                                     struct registers *caller)
{
    Dwarf_Op *ops;
    size_t count;
    uint64_t value;
    if (dwarf_frame_cfa(rules, &ops, &count) != 0 || !evaluate(state, ops, count, &value))
        return STEP_FAILED;
    state->cfa = value;

    caller->known = 0;
    registers_set(caller, arch.sp, state->cfa);
    for (int number = 0; number < REGISTER_COUNT; number++) {
        if (!(arch.preserved & REGISTER_BIT(number)))
            continue;
        /* libdw calls some preserved registers undefined where no rule mentions them. */
        enum step_result result = recover(state, rules, number, &value);
        if (result == STEP_FOUND_CALLER ||
            (result == STEP_OUTERMOST && from_register(state, (uint64_t)number, 0, &value)))
            registers_set(caller, number, value);
    }
    enum step_result result =
        recover(state, rules, dwarf_frame_info(rules, NULL, NULL, NULL), &value);
    registers_set(caller, arch.pc, value);
    return result;
}

enum step_result file_cfi_step(struct file_cfi *cfi, struct process *process, uint64_t instruction,
                               const struct registers *frame, struct registers *caller)
{
    struct image *image = process_image_at(process, instruction);
    if (!image)
        return STEP_NOT_COVERED;
    const struct file_tables *tables = tables_for(cfi, process, image);
    uint64_t offset = instruction - image->bias;
    AUTO_FREE Dwarf_Frame *rules = NULL;
    if (dwarf_cfi_addrframe(tables->eh_frame, offset, &rules) != 0 &&
        dwarf_cfi_addrframe(dwarf_getcfi(tables->dwarf), offset, &rules) != 0)
        return STEP_NOT_COVERED;
    return follow_rules(&(struct frame_state){process->memory, frame}, rules, caller);
}
