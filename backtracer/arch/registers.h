/* One frame's registers, by DWARF number. Unwinding recovers only some of them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    REGISTER_COUNT = 36 /* the flags follow the pc */
};

struct registers {
    uint64_t values[REGISTER_COUNT];
    uint64_t known; /* a bit for each */
    /* Those that the callees seem to have left alone. Only the frame's own rules may count on it.
     */
    uint64_t assumed;
};

#define REGISTER_BIT(number) (UINT64_C(1) << (number))

static inline bool registers_has(const struct registers *registers, uint64_t number)
{
    return number < REGISTER_COUNT && (registers->known & REGISTER_BIT(number));
}

static inline bool registers_can_unwind_by(const struct registers *registers, uint64_t number)
{
    return number < REGISTER_COUNT &&
           ((registers->known | registers->assumed) & REGISTER_BIT(number));
}

static inline void registers_assume(struct registers *registers, int number, uint64_t value)
{
    registers->values[number] = value;
    registers->assumed |= REGISTER_BIT(number);
}

static inline void registers_set(struct registers *registers, int number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= REGISTER_BIT(number);
}

/* What came of the step from a frame to its caller. */
enum step_result {
    STEP_FOUND_CALLER,
    STEP_OUTERMOST,
    STEP_NOT_COVERED, /* by the ways that were tried */
    STEP_FAILED,      /* the rules lead to memory or registers that we lack */
    STEP_BAD_RETURN,  /* the return address is not code */
    STEP_NO_CALL,     /* it is code, but follows no call */
    STEP_LOOPED,      /* the caller's frame is not further out */
};
