#include "runtime-hook/recorder/stacks/eh_frame.h"

#include "runtime-hook/recorder/stacks/arch.h"

/* DWARF's numbers. libc has no header for them. */
enum {
    PE_ABSOLUTE = 0x00,
    PE_UDATA4 = 0x03,
    PE_UDATA8 = 0x04,
    PE_SDATA4 = 0x0b,
    PE_SDATA8 = 0x0c,
    PE_FORMAT = 0x0f,
    PE_PC_RELATIVE = 0x10,
    PE_DATA_RELATIVE = 0x30,
    PE_RELATION = 0x70,

    CFA_NOP = 0x00,
    CFA_ADVANCE_LOC1 = 0x02,
    CFA_ADVANCE_LOC2 = 0x03,
    CFA_ADVANCE_LOC4 = 0x04,
    CFA_OFFSET_EXTENDED = 0x05,
    CFA_RESTORE_EXTENDED = 0x06,
    CFA_UNDEFINED = 0x07,
    CFA_SAME_VALUE = 0x08,
    CFA_REGISTER = 0x09,
    CFA_REMEMBER_STATE = 0x0a,
    CFA_RESTORE_STATE = 0x0b,
    CFA_DEF_CFA = 0x0c,
    CFA_DEF_CFA_REGISTER = 0x0d,
    CFA_DEF_CFA_OFFSET = 0x0e,
    CFA_DEF_CFA_EXPRESSION = 0x0f,
    CFA_EXPRESSION = 0x10,
    CFA_OFFSET_EXTENDED_SF = 0x11,
    CFA_DEF_CFA_SF = 0x12,
    CFA_DEF_CFA_OFFSET_SF = 0x13,
    CFA_VAL_OFFSET = 0x14,
    CFA_VAL_OFFSET_SF = 0x15,
    CFA_VAL_EXPRESSION = 0x16,
    CFA_NEGATE_RA_STATE = 0x2d,
    CFA_GNU_ARGS_SIZE = 0x2e,
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
    CFA_OPERAND = 0x3f,

    OP_DEREF = 0x06,
    OP_BREG0 = 0x70,
};

enum {
    REMEMBERED_MAX = 4,
    INDEX_ROW_SIZE = 8
};

/* Once it has failed, it is at its end and gives zeros. */
struct reader {
    uintptr_t at, end;
    bool has_failed;
};

struct program {
    uint64_t code_factor, data_factor, return_column;
    uint8_t pointer_encoding;
    bool has_augmentation_data;
    uintptr_t location;
    struct frame_rule rule, initial, remembered[REMEMBERED_MAX];
    unsigned remembered_count;
};

static uint64_t fail(struct reader *reader)
{
    reader->has_failed = true;
    reader->at = reader->end;
    return 0;
}

static struct reader reader_at(struct range tables, uintptr_t address)
{
    if (!range_has(tables, address))
        return (struct reader){.has_failed = true};
    return (struct reader){address, tables.start + tables.size};
}

/* The next `size` bytes, which `reader` skips. */
static struct reader read_part(struct reader *reader, uint64_t size)
{
    if (size > reader->end - reader->at)
        size = fail(reader);
    reader->at += size;
    return (struct reader){reader->at - size, reader->at, reader->has_failed};
}

static uint64_t read_fixed(struct reader *reader, unsigned size)
{
    if (!reader->at || size > reader->end - reader->at)
        return fail(reader);
    uint64_t value = 0;
    for (unsigned i = 0; i < size; i++)
        value |= (uint64_t) * (const uint8_t *)reader->at++ << 8 * i;
    return value;
}

static uint64_t read_leb(struct reader *reader, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = read_fixed(reader, 1);
        value |= (byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return is_signed && byte & 0x40 ? value | ~UINT64_C(0x7f) << shift : value;
    }
    return fail(reader);
}

static uint64_t read_unsigned(struct reader *reader)
{
    return read_leb(reader, false);
}

static uint64_t read_signed(struct reader *reader)
{
    return read_leb(reader, true);
}

static uint64_t read_pointer(struct reader *reader, uint8_t encoding)
{
    uint64_t base = (encoding & PE_RELATION) == PE_PC_RELATIVE ? reader->at : 0;
    switch (encoding & PE_FORMAT) {
    case PE_UDATA4:
        return base + read_fixed(reader, 4);
    case PE_SDATA4:
        return base + (int32_t)read_fixed(reader, 4);
    case PE_ABSOLUTE:
    case PE_UDATA8:
    case PE_SDATA8:
        return base + read_fixed(reader, 8);
    default:
        return fail(reader);
    }
}

/* The last entry that starts at or before `pc`, or 0. */
static uintptr_t search_index(struct range tables, uintptr_t index, uintptr_t pc)
{
    struct reader reader = reader_at(tables, index);
    uint32_t head = read_fixed(&reader, 4);
    read_pointer(&reader, head >> 8);
    uint64_t low = 0, high = (uint32_t)read_pointer(&reader, head >> 16);
    struct reader rows = read_part(&reader, high * INDEX_ROW_SIZE);
    if (rows.has_failed || (head & 0xff) != 1 || head >> 24 != (PE_DATA_RELATIVE | PE_SDATA4))
        return 0;
    uintptr_t entry = 0;
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        int32_t row[2];
        __builtin_memcpy(row, (const void *)(rows.at + middle * INDEX_ROW_SIZE), sizeof row);
        if (index + row[0] > pc) {
            high = middle;
        } else {
            low = middle + 1;
            entry = index + row[1];
        }
    }
    return entry;
}

static struct reader open_entry(struct range tables, uintptr_t address)
{
    struct reader reader = reader_at(tables, address);
    return read_part(&reader, read_fixed(&reader, 4));
}

/* Leaves `cie` at its instructions. */
static void read_cie(struct reader *cie, struct program *program)
{
    bool is_cie = read_fixed(cie, 4) == 0;
    uint64_t version = read_fixed(cie, 1);
    struct reader letters = *cie;
    while (read_fixed(cie, 1))
        continue;
    program->code_factor = read_unsigned(cie);
    program->data_factor = read_signed(cie);
    program->return_column = version == 1 ? read_fixed(cie, 1) : read_unsigned(cie);
    uint64_t letter = read_fixed(&letters, 1);
    program->has_augmentation_data = letter == 'z';
    if (!is_cie || (version != 1 && version != 3) || (letter && letter != 'z'))
        fail(cie);
    if (!program->has_augmentation_data)
        return;
    struct reader data = read_part(cie, read_unsigned(cie));
    while ((letter = read_fixed(&letters, 1))) {
        if (letter == 'R')
            program->pointer_encoding = read_fixed(&data, 1);
        else if (letter == 'P')
            read_pointer(&data, read_fixed(&data, 1));
        else if (letter == 'L')
            read_fixed(&data, 1);
    }
    if (data.has_failed)
        fail(cie);
}

static void save(struct program *program, uint64_t column, enum saved_where where, uint64_t offset)
{
    struct saved_register saved = {(int32_t)offset, where};
    if (column == program->return_column)
        program->rule.return_address = saved;
    else if (column == arch_frames.fp_column)
        program->rule.fp = saved;
}

static void restore(struct program *program, uint64_t column)
{
    if (column == program->return_column)
        program->rule.return_address = program->initial.return_address;
    else if (column == arch_frames.fp_column)
        program->rule.fp = program->initial.fp;
}

/* Whether the expression is fp plus an offset, and then `last` unless that is 0. */
static bool read_fp_expression(struct reader *code, uint8_t last, int32_t *offset)
{
    struct reader expression = read_part(code, read_unsigned(code));
    bool is_from_fp = read_fixed(&expression, 1) == (uint64_t)OP_BREG0 + arch_frames.fp_column;
    *offset = (int32_t)read_signed(&expression);
    return is_from_fp && (!last || read_fixed(&expression, 1) == last) && !expression.has_failed &&
           expression.at == expression.end;
}

static enum frame_base base_of(uint64_t column)
{
    if (column == arch_frames.sp_column)
        return BASE_SP;
    return column == arch_frames.fp_column ? BASE_FP : BASE_UNKNOWN;
}

/* An instruction whose first operand is the register that it describes. */
static void describe_register(struct reader *code, struct program *program, uint8_t operation)
{
    uint64_t column = read_unsigned(code);
    int32_t offset;
    switch (operation) {
    case CFA_OFFSET_EXTENDED:
    case CFA_OFFSET_EXTENDED_SF:
        save(program, column, SAVED_AT_CFA,
             read_leb(code, operation == CFA_OFFSET_EXTENDED_SF) * program->data_factor);
        break;
    case CFA_RESTORE_EXTENDED:
        restore(program, column);
        break;
    case CFA_UNDEFINED:
        save(program, column, SAVED_UNDEFINED, 0);
        break;
    case CFA_SAME_VALUE:
        save(program, column, SAVED_NOWHERE, 0);
        break;
    case CFA_REGISTER:
    case CFA_VAL_OFFSET:
    case CFA_VAL_OFFSET_SF:
        read_unsigned(code);
        save(program, column, SAVED_UNKNOWN, 0);
        break;
    case CFA_EXPRESSION:
    case CFA_VAL_EXPRESSION:
        if (read_fp_expression(code, 0, &offset) && operation == CFA_EXPRESSION)
            save(program, column, SAVED_AT_FP, offset);
        else
            save(program, column, SAVED_UNKNOWN, 0);
        break;
    default:
        fail(code);
    }
}

static void execute_extended(struct reader *code, struct program *program, uint8_t operation)
{
    struct frame_rule *rule = &program->rule;
    switch (operation) {
    case CFA_NOP:
    case CFA_NEGATE_RA_STATE: /* a walk strips every signature */
        break;
    case CFA_GNU_ARGS_SIZE:
        read_unsigned(code);
        break;
    case CFA_ADVANCE_LOC1:
    case CFA_ADVANCE_LOC2:
    case CFA_ADVANCE_LOC4:
        program->location +=
            read_fixed(code, 1U << (operation - CFA_ADVANCE_LOC1)) * program->code_factor;
        break;
    case CFA_REMEMBER_STATE:
        if (program->remembered_count == REMEMBERED_MAX)
            fail(code);
        else
            program->remembered[program->remembered_count++] = *rule;
        break;
    case CFA_RESTORE_STATE:
        if (!program->remembered_count)
            fail(code);
        else
            *rule = program->remembered[--program->remembered_count];
        break;
    case CFA_DEF_CFA:
        rule->base = base_of(read_unsigned(code));
        /* fall through */
    case CFA_DEF_CFA_OFFSET:
        rule->cfa_offset = (int32_t)read_unsigned(code);
        break;
    case CFA_DEF_CFA_SF:
        rule->base = base_of(read_unsigned(code));
        /* fall through */
    case CFA_DEF_CFA_OFFSET_SF:
        rule->cfa_offset = (int32_t)(read_signed(code) * program->data_factor);
        break;
    case CFA_DEF_CFA_REGISTER:
        rule->base = base_of(read_unsigned(code));
        break;
    case CFA_DEF_CFA_EXPRESSION:
        rule->base =
            read_fp_expression(code, OP_DEREF, &rule->cfa_offset) ? BASE_SAVED_AT_FP : BASE_UNKNOWN;
        break;
    default:
        describe_register(code, program, operation);
    }
}

static void execute(struct reader *code, struct program *program, uintptr_t pc)
{
    while (code->at < code->end && program->location <= pc) {
        uint8_t operation = read_fixed(code, 1), operand = operation & CFA_OPERAND;
        if (operation >= CFA_RESTORE)
            restore(program, operand);
        else if (operation >= CFA_OFFSET)
            save(program, operand, SAVED_AT_CFA, read_unsigned(code) * program->data_factor);
        else if (operation >= CFA_ADVANCE_LOC)
            program->location += operand * program->code_factor;
        else
            execute_extended(code, program, operation);
    }
}

struct frame_rule eh_frame_rule(struct range tables, uintptr_t index, uintptr_t pc)
{
    struct reader fde = open_entry(tables, search_index(tables, index, pc));
    uintptr_t after_length = fde.at;
    struct reader cie = open_entry(tables, after_length - read_fixed(&fde, 4));
    struct program program = {0};
    read_cie(&cie, &program);
    program.location = read_pointer(&fde, program.pointer_encoding);
    if (pc - program.location >= read_pointer(&fde, program.pointer_encoding & PE_FORMAT))
        return (struct frame_rule){0};
    if (program.has_augmentation_data)
        read_part(&fde, read_unsigned(&fde));
    execute(&cie, &program, pc);
    program.initial = program.rule;
    execute(&fde, &program, pc);
    return cie.has_failed || fde.has_failed ? (struct frame_rule){0} : program.rule;
}
