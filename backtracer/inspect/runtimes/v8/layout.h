/*
 * Where one build of V8 keeps things. Most of it comes from the v8dbg_* constants that Node
 * exports, and the rest from a row for each release. Offsets count from an object's first byte.
 */
#pragma once

#include "backtracer/inspect/scripts/reading.h"

enum {
    V8_OPERAND_SCALES = 3 /* plain, and after each of the two prefixes */
};

struct v8_tables {
    const uint8_t *bytecode_sizes; /* by scale, then by bytecode */
    const uint8_t *operand_counts; /* by the opcode of a deoptimisation's translation */
    size_t bytecode_count, opcode_count;
};

extern const struct v8_tables v8_tables_10, v8_tables_11, v8_tables_12, v8_tables_13, v8_tables_14;

struct v8_release {
    int32_t major, minor;
    const struct v8_tables *tables;
    int32_t bytecode_positions;
    int32_t code_data, code_positions; /* for Sparkplug: its bytecode, and its offsets in that */
    int32_t code_flags, code_size;
    int32_t code_start; /* of the instructions' address; 0 if they follow the Code itself */
    int32_t deopt_literals, deopt_function; /* indices */
    int32_t safepoint_count;    /* in the header of Maglev's table; negative if that is not known */
    bool has_flagged_positions; /* a position's code offset has two flags, and no sign */
};

struct v8_layout {
    const struct v8_release *release;
    struct {
        int32_t function, first_context, last_context, shared, shared_wrapper, scope_info, script;
        int32_t debug_info, bytecode, interpreter_data, code, instructions, map;
        int32_t bytes, trusted_bytes;
    } type;
    int32_t function_shared, shared_name, shared_script, scope_first_local;
    int32_t bytecode_start, code_header_size, baseline_kind;
};

/* False, with a note, if this build is not one that we know. */
bool v8_layout_read(struct v8_layout *layout, struct script_reading *reading);
