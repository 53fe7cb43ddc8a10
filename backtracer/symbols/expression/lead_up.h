/*
 * A question with the few instructions that lead up to it, as text for a stored report. A debug
 * file has no code, so this is what lets `inquest show` answer it later.
 *
 * It has what the instructions do (flow.h) and not their bytes, and no constant but small numbers
 * and the image's addresses. Of the process it has only values near null: the operand's, and
 * those of the registers that the instructions use.
 */
#pragma once

#include "backtracer/report/question.h"
#include "backtracer/symbols/dataflow/code.h"

struct lead_up {
    struct code code;
    uint64_t entry; /* of the function, as its unwind table has it */
    bool begins_midway;
};

/* `code` is the question's function. No address in its image is above `image_end`. */
const char *lead_up_write(const struct question *question, const struct code *code,
                          uint64_t image_end, struct arena *arena);

/* Fills in the question from its `lead_up`, which is not trusted. False if that is malformed. */
bool lead_up_read(struct question *question, struct lead_up *lead_up, struct arena *arena);
