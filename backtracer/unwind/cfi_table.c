#include "backtracer/unwind/cfi_table.h"

#include <dwarf.h>
#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"

enum {
    OPERANDS_MAX = 16
};

/* libdw takes a section only from an ELF file. */
struct wrapper {
    Elf64_Ehdr header;
    Elf64_Shdr none, of_names, of_table;
    char names[16];
    unsigned char table[];
};

struct cfi_table cfi_table_open(enum cfi_format format, const void *bytes, size_t size,
                                uint64_t address)
{
    if (!size)
        return (struct cfi_table){0};
    struct wrapper *file = alloc_zeroed(1, sizeof *file + size);
    file->header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = (Elf64_Half)arch.elf_machine,
        .e_version = EV_CURRENT,
        .e_shoff = offsetof(struct wrapper, none),
        .e_ehsize = sizeof file->header,
        .e_shentsize = sizeof file->none,
        .e_shnum = 3,
        .e_shstrndx = 1,
    };
    file->of_names = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                  .sh_offset = offsetof(struct wrapper, names),
                                  .sh_size = sizeof file->names};
    file->of_table = (Elf64_Shdr){.sh_name = 1,
                                  .sh_type = SHT_PROGBITS,
                                  .sh_addr = address,
                                  .sh_offset = offsetof(struct wrapper, table),
                                  .sh_size = size};
    const char *name = format == CFI_EH_FRAME ? ".eh_frame" : ".debug_frame";
    memcpy(file->names + 1, name, strlen(name) + 1);
    memcpy(file->table, bytes, size);

    elf_version(EV_CURRENT);
    struct cfi_table table = {.elf = elf_memory((char *)file, sizeof *file + size), .file = file};
    if (table.elf && format == CFI_DEBUG_FRAME)
        table.dwarf = dwarf_begin_elf(table.elf, DWARF_C_READ, NULL);
    table.rules = format == CFI_EH_FRAME ? dwarf_getcfi_elf(table.elf) : dwarf_getcfi(table.dwarf);
    return table;
}

void cfi_table_close(struct cfi_table *table)
{
    if (!table->dwarf)
        dwarf_cfi_end(table->rules);
    dwarf_end(table->dwarf);
    elf_end(table->elf);
    free(table->file);
    *table = (struct cfi_table){0};
}

/* What the rules of one frame are applied to. */
struct frame_state {
    struct page_cache *memory;
    const struct registers *registers;
    uint64_t cfa;
};

static bool from_register(const struct frame_state *state, uint64_t number, uint64_t offset,
                          uint64_t *value)
{
    if (!registers_can_unwind_by(state->registers, number))
        return false;
    *value = state->registers->values[number] + offset;
    return true;
}

/* False unless the operation takes nothing and gives a value. */
static bool produce(const struct frame_state *state, const Dwarf_Op *op, uint64_t *value)
{
    switch (op->atom) {
    case DW_OP_breg0 ... DW_OP_breg31:
        return from_register(state, op->atom - DW_OP_breg0, op->number, value);
    case DW_OP_bregx:
        return from_register(state, op->number, op->number2, value);
    case DW_OP_regx:
        return from_register(state, op->number, 0, value);
    case DW_OP_call_frame_cfa:
        *value = state->cfa;
        return true;
    case DW_OP_lit0 ... DW_OP_lit31:
        *value = op->atom - DW_OP_lit0;
        return true;
    case DW_OP_const1u ... DW_OP_consts:
        *value = op->number;
        return true;
    default:
        return false;
    }
}

/* Likewise for one that takes two. */
static bool combine(unsigned atom, uint64_t *left, uint64_t right)
{
    switch (atom) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_shl:
        *left = right < 64 ? *left << right : 0;
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    default:
        return false;
    }
}

/* Compilers, linkers and OpenSSL's assembly write only these operations, and no branch. */
static bool evaluate(const struct frame_state *state, const Dwarf_Op *ops, size_t count,
                     uint64_t *value)
{
    uint64_t stack[OPERANDS_MAX];
    size_t depth = 0;
    for (size_t i = 0; i < count; i++) {
        const Dwarf_Op *op = &ops[i];
        if (depth < OPERANDS_MAX && produce(state, op, &stack[depth]))
            depth++;
        else if (depth && op->atom == DW_OP_plus_uconst)
            stack[depth - 1] += op->number;
        else if (depth && op->atom == DW_OP_deref) {
            if (!page_cache_read_word(state->memory, stack[depth - 1], &stack[depth - 1]))
                return false;
        } else if ((depth && op->atom == DW_OP_drop) ||
                   (depth > 1 && combine(op->atom, &stack[depth - 2], stack[depth - 1])))
            depth--;
        else if (op->atom != DW_OP_stack_value)
            return false;
    }
    *value = depth ? stack[depth - 1] : 0;
    return depth;
}

enum recovered {
    VALUE_LOST,
    VALUE_UNDEFINED, /* which libdw also says of some registers that no rule mentions */
    VALUE_SAME,
    VALUE_FOUND,
};

static enum recovered recover(const struct frame_state *state, Dwarf_Frame *rules, int number,
                              uint64_t *value)
{
    Dwarf_Op storage[3];
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_frame_register(rules, number, storage, &ops, &count) != 0)
        return VALUE_LOST;
    if (!count)
        return ops ? VALUE_UNDEFINED : VALUE_SAME;
    bool is_value = ops[count - 1].atom == DW_OP_stack_value || ops[count - 1].atom == DW_OP_regx;
    bool is_found = evaluate(state, ops, count, value) &&
                    (is_value || page_cache_read_word(state->memory, *value, value));
    return is_found ? VALUE_FOUND : VALUE_LOST;
}

static void recover_register(const struct frame_state *state, Dwarf_Frame *rules, int number,
                             struct registers *caller)
{
    uint64_t value;
    enum recovered how = recover(state, rules, number, &value);
    if (how == VALUE_LOST ||
        (how != VALUE_FOUND && !from_register(state, (uint64_t)number, 0, &value)))
        return;
    if ((arch.preserved & REGISTER_BIT(number)) &&
        (how == VALUE_FOUND || registers_has(state->registers, (uint64_t)number)))
        registers_set(caller, number, value);
    else
        registers_assume(caller, number, value);
}

enum step_result cfi_table_step(const struct cfi_table *table, struct page_cache *memory,
                                uint64_t offset, const struct registers *frame,
                                struct registers *caller)
{
    AUTO_FREE Dwarf_Frame *rules = NULL;
    if (dwarf_cfi_addrframe(table->rules, offset, &rules) != 0)
        return STEP_NOT_COVERED;
    struct frame_state state = {memory, frame};
    Dwarf_Op *ops;
    size_t count;
    uint64_t value;
    if (dwarf_frame_cfa(rules, &ops, &count) != 0 || !evaluate(&state, ops, count, &value))
        return STEP_FAILED;
    state.cfa = value;

    int column = dwarf_frame_info(rules, NULL, NULL, NULL);
    enum recovered how = recover(&state, rules, column, &value);
    if (how == VALUE_UNDEFINED)
        return STEP_OUTERMOST;
    if (how == VALUE_LOST ||
        (how == VALUE_SAME && !from_register(&state, (uint64_t)column, 0, &value)))
        return STEP_FAILED;
    caller->known = caller->assumed = 0;
    registers_set(caller, arch.pc, value);
    registers_set(caller, arch.sp, state.cfa);
    for (uint64_t wanted = arch.preserved | arch.scratch; wanted; wanted &= wanted - 1)
        recover_register(&state, rules, __builtin_ctzll(wanted), caller);
    return STEP_FOUND_CALLER;
}
