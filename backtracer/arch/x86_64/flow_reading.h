/* One instruction while its flow is written down, and the moves that flows are made of. */
#pragma once

#include "backtracer/arch/flow.h"
#include "backtracer/arch/x86_64/decode.h"

enum {
    NONE = FLOW_NO_REGISTER,
    TEMPORARY = FLOW_TEMPORARY,
};

struct reading {
    struct instruction code;
    uint64_t end;
    unsigned size; /* of its operands */
    struct flow flow;
};

static inline struct flow_sum sum_of(int base, uint64_t offset)
{
    return (struct flow_sum){base, NONE, .offset = offset};
}

static inline void move(struct reading *it, enum flow_move_kind kind, int reg, struct flow_sum sum,
                        unsigned size)
{
    it->flow.moves[it->flow.move_count++] = (struct flow_move){kind, reg, sum, size};
}

static inline void clobber(struct reading *it, int reg)
{
    static const int second_byte_of[] = {[RSP] = RAX, [RBP] = RCX, [RSI] = RDX, [RDI] = RBX};
    if (it->size == 1 && !(it->code.prefixes & PREFIX_REX) && reg >= RSI && reg <= RSP)
        reg = second_byte_of[reg];
    if (reg != NONE)
        it->flow.clobbered |= REGISTER_BIT(reg);
}

/* A write of less than four bytes keeps the rest of the register. */
static inline void set(struct reading *it, int reg, struct flow_sum sum)
{
    if (it->size < 4)
        clobber(it, reg);
    else
        move(it, FLOW_SET, reg, sum, it->size);
}

static inline struct flow_sum address_of(const struct reading *it)
{
    const struct memory_operand *operand = &it->code.memory;
    if (operand->base == RIP)
        return sum_of(NONE, it->end + operand->displacement);
    return (struct flow_sum){operand->base, operand->index, operand->scale, operand->displacement};
}

/* Of ModRM's operand, if that is in memory. */
static inline void touch(struct reading *it, enum flow_move_kind kind, int reg, unsigned size)
{
    if (it->code.in_memory)
        move(it, kind, reg, address_of(it), size);
}

/* Returns a register that holds ModRM's operand. */
static inline int fetch(struct reading *it)
{
    touch(it, FLOW_LOAD, TEMPORARY, it->size);
    return it->code.in_memory ? TEMPORARY : it->code.direct;
}

static inline void overwrite(struct reading *it)
{
    touch(it, FLOW_STORE, NONE, it->size);
    clobber(it, it->code.direct);
}

static inline void modify(struct reading *it)
{
    fetch(it);
    overwrite(it);
}

/* ModRM's operand becomes the sum, in which fetch() has given its old value. */
static inline void update(struct reading *it, struct flow_sum sum)
{
    if (!it->code.in_memory) {
        set(it, it->code.direct, sum);
        return;
    }
    move(it, FLOW_SET, TEMPORARY, sum, it->size);
    touch(it, FLOW_STORE, TEMPORARY, it->size);
}

static inline void push(struct reading *it, int reg)
{
    move(it, FLOW_STORE, reg, sum_of(RSP, (uint64_t)-8), 8);
    move(it, FLOW_SET, RSP, sum_of(RSP, (uint64_t)-8), 8);
}

static inline void pop(struct reading *it, int reg)
{
    move(it, FLOW_LOAD, reg, sum_of(RSP, 0), 8);
    move(it, FLOW_SET, RSP, sum_of(RSP, 8), 8);
}
