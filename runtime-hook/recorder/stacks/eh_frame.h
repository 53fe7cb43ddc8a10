/*
 * A reader of .eh_frame that follows only what a walk needs: the CFA, the return address and the
 * frame pointer. It reads nothing outside the segment that holds the tables.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "runtime-hook/recorder/base/images.h"

enum frame_base {
    BASE_UNKNOWN,
    BASE_SP,
    BASE_FP,
    BASE_SAVED_AT_FP, /* the CFA is stored there, by a function that realigns the stack */
};

enum saved_where {
    SAVED_NOWHERE, /* it is still in its register */
    SAVED_AT_CFA,
    SAVED_AT_FP,
    SAVED_UNDEFINED, /* for the return address: this is the outermost frame */
    SAVED_UNKNOWN,
};

struct saved_register {
    int32_t offset;
    enum saved_where where;
};

struct frame_rule {
    enum frame_base base;
    int32_t cfa_offset;
    struct saved_register return_address, fp;
};

/*
 * `index` is the address of .eh_frame_hdr, and `tables` what may be read. The base is unknown if
 * no entry covers `pc`, or if it cannot be followed.
 */
struct frame_rule eh_frame_rule(struct range tables, uintptr_t index, uintptr_t pc);
