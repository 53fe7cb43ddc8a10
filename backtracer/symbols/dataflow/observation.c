#include "backtracer/symbols/dataflow/observation.h"

#include "backtracer/arch/arch.h"

enum {
    REREADS_MAX = 6
};

/* Takes a multiple of `known` from `rest`, if that leaves fewer terms. */
static void eliminate(struct sum *rest, uint64_t *taken, const struct sum *known, uint64_t value)
{
    for (size_t i = 0; known->count && i < rest->count; i++) {
        int64_t unit = known->terms->factor, factor = rest->terms[i].factor;
        if (rest->terms[i].atom != known->terms->atom || unit < 0 || factor % unit)
            continue;
        struct sum less = sum_add(*rest, -1, sum_add(sum_constant(0), factor / unit, *known));
        if (!less.is_unknown && less.count < rest->count) {
            *rest = less;
            *taken += (uint64_t)(factor / unit) * value;
        }
        return;
    }
}

static bool solve_by_registers(const struct observation *seen, struct sum rest, uint64_t *value)
{
    for (int reg = 0; reg < FLOW_TEMPORARY && rest.count; reg++) {
        if (!registers_has(seen->registers, reg) || reg == arch.pc)
            continue;
        struct sum held = trace_register(seen->trace, seen->step, 0, reg);
        eliminate(&rest, value, &held, seen->registers->values[reg]);
    }
    *value += (uint64_t)rest.offset;
    return sum_is_constant(&rest);
}

bool observation_solve(const struct observation *seen, const struct sum *sum, uint64_t *value)
{
    *value = seen->address_value;
    if (solve_by_registers(seen, sum_add(*sum, -1, seen->address), value))
        return true;
    *value = 0;
    return solve_by_registers(seen, *sum, value);
}

bool observation_reread(const struct observation *seen, struct page_cache *memory, uint64_t bias,
                        struct sum sum, uint64_t *value)
{
    /* The chain of loads is followed to one whose address is known, and then back. */
    uint64_t offsets[REREADS_MAX];
    size_t count = 0;
    while (!observation_solve(seen, &sum, value)) {
        if (count == REREADS_MAX || sum.count != 1 || sum.terms->factor != 1 ||
            sum.terms->atom->kind != ATOM_LOAD || sum.terms->atom->size != sizeof *value)
            return false;
        offsets[count++] = (uint64_t)sum.offset;
        sum = sum.terms->atom->address;
    }
    *value += count && !sum.count ? bias : 0;
    while (count--) {
        if (!page_cache_read_word(memory, *value, value))
            return false;
        *value += offsets[count];
    }
    return true;
}
