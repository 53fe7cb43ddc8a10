/* The base instruction set, with its atomics. SVE, SME, memory tags and system calls are unknown.
 */
#include "backtracer/arch/flow.h"

#include <string.h>

#include "backtracer/arch/aarch64/decode.h"
#include "backtracer/arch/aarch64/mask_flow.h"

const int flow_arguments[FLOW_ARGUMENTS] = {0, 1, 2, 3, 4, 5};

/* Where the fields that name registers begin. */
enum {
    RD = 0,
    RN = 5,
    RT2 = 10,
    RA = 10,
    RM = 16
};

/* The last number means the stack pointer in some fields, and zero in the others. */
static int register_or_sp(uint32_t code, int lowest)
{
    return (int)field(code, lowest, 5);
}

static int register_or_zero(uint32_t code, int lowest)
{
    return register_or_sp(code, lowest) == SP ? FLOW_NO_REGISTER : register_or_sp(code, lowest);
}

static bool bit(uint32_t code, int number)
{
    return field(code, number, 1);
}

static struct flow_sum sum_of(int base, uint64_t offset)
{
    return (struct flow_sum){base, FLOW_NO_REGISTER, .offset = offset};
}

/* The register RM, extended as the instruction says, and added to RN. */
static struct flow_sum extended_sum(uint32_t code, uint64_t scale)
{
    uint8_t size = 1 << field(code, 13, 2);
    return (struct flow_sum){register_or_sp(code, RN), register_or_zero(code, RM), scale,
                             .index_size = size % 8, .is_index_signed = size < 8 && bit(code, 15)};
}

static void add_move(struct flow *flow, struct flow_move move)
{
    if (move.kind != FLOW_SET || move.reg != FLOW_NO_REGISTER)
        flow->moves[flow->move_count++] = move;
}

static void clobber(struct flow *flow, int reg)
{
    if (reg != FLOW_NO_REGISTER)
        flow->clobbered |= REGISTER_BIT(reg);
}

/* The top bit says whether the result is 64 bits wide. */
static void set(struct flow *flow, uint32_t code, int reg, struct flow_sum sum)
{
    add_move(flow, (struct flow_move){FLOW_SET, reg, sum, bit(code, 31) ? 8 : 4, false});
}

/* One that sets the flags cannot write the stack pointer. */
static int result_of_arithmetic(uint32_t code)
{
    return bit(code, 29) ? register_or_zero(code, RD) : register_or_sp(code, RD);
}

static uint64_t negated_if_subtracting(uint32_t code, uint64_t value)
{
    return bit(code, 30) ? -value : value;
}

/* Of these, extensions and shifts to the left are sums. */
static void decode_bitfield(struct flow *flow, uint32_t code)
{
    int reg = register_or_zero(code, RD), source = register_or_zero(code, RN);
    unsigned width = bit(code, 31) ? 64 : 32, rotation = field(code, 16, 6);
    unsigned bits = field(code, 10, 6) + 1, shift = rotation ? width - rotation : 0;
    bool inserts = bit(code, 29), is_signed = !bit(code, 30);
    bool is_shift = bits + shift == width, is_extension = bits == 8 || bits == 16 || bits == 32;
    if (inserts || rotation >= width || bits + shift > width || !(is_shift || is_extension)) {
        clobber(flow, reg);
        flow->mask = mask_of_bitfield(code);
        return;
    }
    set(flow, code, reg,
        (struct flow_sum){FLOW_NO_REGISTER, source, UINT64_C(1) << shift,
                          .index_size = is_shift ? 0 : bits / 8,
                          .is_index_signed = is_signed && !is_shift});
}

static bool decode_data_immediate(struct flow *flow, uint32_t code, uint64_t address)
{
    int reg = register_or_zero(code, RD);
    if (is(ADR_OR_ADRP, code)) {
        struct flow_sum sum = sum_of(FLOW_NO_REGISTER, relative_address(code, address));
        add_move(flow, (struct flow_move){FLOW_SET, reg, sum, 8, false});
    } else if (is(ADD_SUB_IMMEDIATE, code)) {
        uint64_t amount = negated_if_subtracting(code, field(code, 10, 12) << 12 * bit(code, 22));
        set(flow, code, result_of_arithmetic(code), sum_of(register_or_sp(code, RN), amount));
    } else if (is(MOV_WIDE, code) && !bit(code, 29)) {
        uint64_t value = field(code, 5, 16) << 16 * field(code, 21, 2);
        set(flow, code, reg, sum_of(FLOW_NO_REGISTER, bit(code, 30) ? value : ~value));
    } else if (is(BITFIELD, code)) {
        decode_bitfield(flow, code);
    } else if (is(LOGICAL_IMMEDIATE, code)) {
        clobber(flow, field(code, 29, 2) == 3 ? reg : register_or_sp(code, RD));
        flow->mask = mask_of_logical(code);
    } else {
        clobber(flow, register_or_sp(code, RD));
    }
    return true;
}

/* This is how an index is scaled by a size that is no power of two. */
static void decode_multiply_add(struct flow *flow, uint32_t code)
{
    bool is_long = is(MADD_LONG, code);
    struct flow_move factor = {FLOW_SET, FLOW_TEMPORARY, .size = 8};
    factor.sum = (struct flow_sum){FLOW_NO_REGISTER, register_or_zero(code, RN), 1,
                                   .index_size = is_long ? 4 : 0,
                                   .is_index_signed = is_long && !bit(code, 23)};
    add_move(flow, factor);
    factor.sum.index = register_or_zero(code, RM);
    factor.multiplies = true;
    add_move(flow, factor);
    set(flow, code, register_or_zero(code, RD),
        (struct flow_sum){register_or_zero(code, RA), FLOW_TEMPORARY,
                          .scale = bit(code, 15) ? UINT64_MAX : 1});
}

static bool decode_data_register(struct flow *flow, uint32_t code)
{
    int reg = register_or_zero(code, RD);
    if (is(MOV_REGISTER, code)) {
        set(flow, code, reg, sum_of(register_or_zero(code, RM), 0));
    } else if (is(ADD_SUB_SHIFTED, code) && field(code, 22, 2) == 0) {
        uint64_t scale = negated_if_subtracting(code, UINT64_C(1) << field(code, 10, 6));
        set(flow, code, reg,
            (struct flow_sum){register_or_zero(code, RN), register_or_zero(code, RM),
                              .scale = scale});
    } else if (is(ADD_SUB_EXTENDED, code)) {
        uint64_t scale = negated_if_subtracting(code, UINT64_C(1) << field(code, 10, 3));
        set(flow, code, result_of_arithmetic(code), extended_sum(code, scale));
    } else if (is(MADD, code) || is(MADD_LONG, code)) {
        decode_multiply_add(flow, code);
    } else if (!is(CONDITIONAL_COMPARE, code)) {
        clobber(flow, reg);
    }
    return true;
}

static bool decode_data_vector(struct flow *flow, uint32_t code)
{
    enum {
        FROM_INTEGER = 1 << 2 | 1 << 3 | 1 << 7 /* the opcodes of scvtf, ucvtf and one fmov */
    };
    if (is(MOV_FROM_VECTOR, code) || is(FLOAT_TO_FIXED, code) ||
        (is(FLOAT_WITH_INTEGER, code) && !(FROM_INTEGER >> field(code, 16, 3) & 1)))
        clobber(flow, register_or_zero(code, RD));
    return true;
}

static bool is_of_vectors(uint32_t code)
{
    return bit(code, 26);
}

static struct flow_move access_of(uint32_t code, int lowest, bool is_load, unsigned size)
{
    int reg = is_of_vectors(code) ? FLOW_NO_REGISTER : register_or_zero(code, lowest);
    return (struct flow_move){is_load ? FLOW_LOAD : FLOW_STORE, reg,
                              sum_of(register_or_sp(code, RN), 0), size, false};
}

/* What happens if the base is also loaded is up to the CPU. */
static bool write_back(struct flow *flow, int base, uint64_t offset)
{
    for (size_t i = 0; i < flow->move_count; i++) {
        if (flow->moves[i].reg == base)
            return false;
    }
    add_move(flow, (struct flow_move){FLOW_SET, base, sum_of(base, offset), 8, false});
    return true;
}

static bool decode_single(struct flow *flow, uint32_t code)
{
    unsigned size = 1U << field(code, 30, 2);
    struct flow_move move = access_of(code, RD, bit(code, 22), size);
    if (bit(code, 23) && is_of_vectors(code)) {
        move.size = size = 16;
    } else if (bit(code, 23) && size == 8) {
        return true; /* a prefetch */
    } else if (bit(code, 23)) {
        move.kind = FLOW_LOAD;
        move.is_signed = true;
    }

    bool writes_back = is(LOAD_STORE_UNSCALED, code) && bit(code, 10);
    uint64_t unscaled = signed_field(code, 12, 9);
    if (is(LOAD_STORE_SCALED, code))
        move.sum.offset = field(code, 10, 12) * size;
    else if (is(LOAD_STORE_INDEXED, code))
        move.sum = extended_sum(code, bit(code, 12) ? size : 1);
    else if (!writes_back || bit(code, 11))
        move.sum.offset = unscaled;
    add_move(flow, move);
    if (writes_back && !write_back(flow, move.sum.base, unscaled))
        return false;
    if (move.is_signed && bit(code, 22)) /* the sign fills only the lower half */
        add_move(flow, (struct flow_move){FLOW_SET, move.reg, sum_of(move.reg, 0), 4, false});
    return true;
}

static bool decode_pair(struct flow *flow, uint32_t code)
{
    unsigned kind = field(code, 30, 2);
    bool is_load = bit(code, 22), is_signed = !is_of_vectors(code) && kind == 1;
    if (kind == 3 || (is_signed && !is_load))
        return false;
    unsigned size = 4U << (is_of_vectors(code) ? kind : kind / 2);
    uint64_t offset = signed_field(code, 15, 7) * size;
    bool writes_back = bit(code, 23), adds_later = writes_back && !bit(code, 24);

    struct flow_move moves[] = {access_of(code, RD, is_load, size),
                                access_of(code, RT2, is_load, size)};
    /* Both use the base as it was, so a load into it comes last. */
    size_t first = is_load && moves[0].reg == moves[0].sum.base;
    for (size_t i = 0; i < 2; i++) {
        struct flow_move move = moves[i ^ first];
        move.sum.offset = (adds_later ? 0 : offset) + (i ^ first) * size;
        move.is_signed = is_signed;
        add_move(flow, move);
    }
    return !writes_back || write_back(flow, moves[0].sum.base, offset);
}

static bool decode_literal(struct flow *flow, uint32_t code, uint64_t address)
{
    unsigned kind = field(code, 30, 2);
    if (kind == 3)
        return true; /* a prefetch */
    struct flow_move move =
        access_of(code, RD, true, 4U << (is_of_vectors(code) ? kind : kind % 2));
    move.sum = sum_of(FLOW_NO_REGISTER, address + signed_field(code, 5, 19) * INSTRUCTION_SIZE);
    move.is_signed = !is_of_vectors(code) && kind == 2;
    add_move(flow, move);
    return true;
}

/* Memory changes in a way that is not told, and `old` gets what it held. */
static bool update(struct flow *flow, uint32_t code, int old)
{
    struct flow_move move = access_of(code, RD, true, 1U << field(code, 30, 2));
    move.reg = FLOW_NO_REGISTER;
    add_move(flow, move);
    move.kind = FLOW_STORE;
    add_move(flow, move);
    clobber(flow, register_or_zero(code, old));
    return true;
}

static bool decode_exclusive_or_ordered(struct flow *flow, uint32_t code)
{
    bool is_ordered = bit(code, 23), is_load = bit(code, 22);
    if (bit(code, 21)) /* cas, or one of those that take pairs */
        return is_ordered && update(flow, code, RM);
    struct flow_move move = access_of(code, RD, is_load, 1U << field(code, 30, 2));
    if (!is_ordered && !is_load) { /* it may fail, and says so in a register */
        move.reg = FLOW_NO_REGISTER;
        clobber(flow, register_or_zero(code, RM));
    }
    add_move(flow, move);
    return true;
}

static bool decode_atomic(struct flow *flow, uint32_t code)
{
    enum {
        SWP = 8,
        LDAPR = 12
    };
    if (field(code, 12, 4) != LDAPR)
        return field(code, 12, 4) <= SWP && update(flow, code, RD);
    add_move(flow, access_of(code, RD, true, 1U << field(code, 30, 2)));
    return true;
}

static bool decode_vectors(struct flow *flow, uint32_t code)
{
    add_move(flow, access_of(code, RD, bit(code, 22), 0));
    if (bit(code, 23))
        clobber(flow, register_or_sp(code, RN));
    return true;
}

/* Some sign or authenticate a register. Higher numbers are still being given meanings. */
static bool decode_hint(struct flow *flow, uint32_t code)
{
    enum {
        XPACLRI = 7,
        LAST_BTI = 38
    };
    uint64_t number = field(code, 5, 7);
    if (number == XPACLRI || number / 8 == 3)
        clobber(flow, LR);
    else if (number / 8 == 1)
        clobber(flow, X17);
    return number <= LAST_BTI;
}

/* False if it is not understood. */
static bool decode_data(struct flow *flow, uint32_t code, uint64_t address)
{
    if (is(DATA_IMMEDIATE, code))
        return decode_data_immediate(flow, code, address);
    if (is(DATA_REGISTER, code))
        return decode_data_register(flow, code);
    if (is(DATA_VECTOR, code))
        return decode_data_vector(flow, code);
    if (is(LOAD_STORE_SCALED, code) || is(LOAD_STORE_UNSCALED, code) ||
        is(LOAD_STORE_INDEXED, code) || is(LOAD_STORE_UNSCALED_ORDERED, code))
        return decode_single(flow, code);
    if (is(LOAD_STORE_PAIR, code))
        return decode_pair(flow, code);
    if (is(LOAD_LITERAL, code))
        return decode_literal(flow, code, address);
    if (is(EXCLUSIVE_OR_ORDERED, code))
        return decode_exclusive_or_ordered(flow, code);
    if (is(ATOMIC, code))
        return decode_atomic(flow, code);
    if (is(LOAD_STORE_VECTORS, code))
        return decode_vectors(flow, code);
    if (is(HINT, code))
        return decode_hint(flow, code);
    if (is(MRS, code))
        clobber(flow, register_or_zero(code, RD));
    return is(MRS, code) || is(MSR, code) || is(BARRIER, code);
}

static enum flow_control decode_control(struct flow *flow, uint32_t code, uint64_t address)
{
    if (is(B_OR_BL, code)) {
        flow->target = address + signed_field(code, 0, 26) * INSTRUCTION_SIZE;
        return is(BL, code) ? FLOW_CALL : FLOW_JUMP;
    }
    if (is(BRANCH_ON_FLAGS, code) || is(BRANCH_ON_ZERO, code) || is(BRANCH_ON_BIT, code)) {
        int width = is(BRANCH_ON_BIT, code) ? 14 : 19;
        flow->target = address + signed_field(code, 5, width) * INSTRUCTION_SIZE;
        return FLOW_BRANCH;
    }
    if (is(BLR, code) || is(BR, code)) {
        flow->target_register = register_or_zero(code, RN);
        return is(BLR, code) ? FLOW_CALL : FLOW_JUMP;
    }
    if (is(RET, code) || is(RET_AUTHENTICATED, code) || is(BRK, code) || is(UDF, code))
        return FLOW_END;
    return decode_data(flow, code, address) ? FLOW_NEXT : FLOW_UNKNOWN;
}

/* No division faults on this CPU, so none has a divisor to tell. */
struct flow flow_decode(const uint8_t *code, size_t size, uint64_t address)
{
    struct flow unknown = {.target_register = FLOW_NO_REGISTER, .divisor = FLOW_NO_REGISTER};
    uint32_t word;
    if (size < sizeof word)
        return unknown;
    memcpy(&word, code, sizeof word);
    unknown.size = sizeof word;

    struct flow flow = unknown;
    flow.control = decode_control(&flow, word, address);
    if (flow.control == FLOW_CALL)
        clobber(&flow, LR);
    return flow.control == FLOW_UNKNOWN ? unknown : flow;
}
