#include "backtracer/inspect/runtimes/v8/optimised.h"

#include "backtracer/inspect/runtimes/v8/positions.h"

/* Indices in DeoptimizationData. */
enum {
    DATA_TRANSLATIONS = 0,
    DATA_INLINED_COUNT = 1,

    /* These count from that of its function. */
    DATA_INLININGS = 1,
    DATA_EXITS_START = 2,
    DATA_FIRST_ENTRY = 5,

    ENTRY_TRANSLATION = 1,
    ENTRY_PC = 2,
    ENTRY_SIZE = 3,
};

enum {
    ENTRIES_MAX = 1 << 16,
    NO_ENTRY = -1,
    EXIT_SIZE = 4,
    INLINING_SIZE = 16,
    WEAK_BIT = 2,
    WRAPPER_SHARED = 8,
    SAFEPOINTS_HEADER = 16,
};

/* A translation's first opcodes are for the frames of JavaScript: interpreted, then builtin. */
enum {
    INTERPRETED_OPCODES = 2,
    FRAME_OPCODES = 4,
    OPERANDS_MAX = 8,
};

static uint64_t data_at(const struct v8_heap *heap, const struct v8_code *code, int64_t index)
{
    return v8_element(heap, v8_field(heap, code->object, heap->layout->release->code_data), index);
}

static uint64_t after_function(const struct v8_heap *heap, const struct v8_code *code,
                               int64_t index)
{
    return data_at(heap, code, heap->layout->release->deopt_function + index);
}

/* 0 past the last entry, and an integer otherwise. */
static uint64_t entry_field(const struct v8_heap *heap, const struct v8_code *code, int64_t entry,
                            int field)
{
    return after_function(heap, code, DATA_FIRST_ENTRY + entry * ENTRY_SIZE + field);
}

static uint64_t unwrap(const struct v8_heap *heap, uint64_t shared)
{
    shared &= ~(uint64_t)WEAK_BIT;
    bool is_wrapped = v8_type(heap, shared) == heap->layout->type.shared_wrapper;
    return is_wrapped ? v8_field(heap, shared, WRAPPER_SHARED) : shared;
}

static uint64_t literal(const struct v8_heap *heap, const struct v8_code *code, int64_t index)
{
    uint64_t literals = data_at(heap, code, heap->layout->release->deopt_literals);
    return unwrap(heap, v8_element(heap, literals, index));
}

uint64_t v8_optimised_function(const struct v8_heap *heap, const struct v8_code *code)
{
    return unwrap(heap, after_function(heap, code, 0));
}

bool v8_optimised_has_inlined(const struct v8_heap *heap, const struct v8_code *code)
{
    return v8_integer(data_at(heap, code, DATA_INLINED_COUNT)) != 0;
}

/* Other calls, such as the allocator's, have no position, and would get that of an earlier one. */
static bool turbofan_has_entry(const struct v8_heap *heap, const struct v8_code *code,
                               int64_t offset)
{
    uint64_t data = v8_field(heap, code->object, heap->layout->release->code_data);
    /* Those of calls come last. */
    for (int64_t entry = MIN(v8_length(heap, data) / ENTRY_SIZE, ENTRIES_MAX); entry >= 0; entry--)
        if (v8_integer(entry_field(heap, code, entry, ENTRY_PC)) == offset)
            return true;
    return false;
}

static bool turbofan_calls(struct v8_heap *heap, const struct v8_code *code, int64_t offset,
                           bool is_waiting, struct v8_calls *calls)
{
    /* Once code is invalid, each of its frames is made to return to its entry's exit. */
    int64_t in_exits = offset - v8_integer(after_function(heap, code, DATA_EXITS_START));
    if (in_exits >= 0 && is_waiting && in_exits % EXIT_SIZE == 0)
        offset = v8_integer(entry_field(heap, code, in_exits / EXIT_SIZE, ENTRY_PC));
    if (offset <= 0 || !turbofan_has_entry(heap, code, offset))
        return false;

    uint64_t table = v8_field(heap, code->object, heap->layout->release->code_positions);
    struct v8_position position = v8_position_at(heap, table, offset - 1);
    while (position.inlining != V8_NOT_INLINED && calls->count < V8_CALLS_MAX - 1) {
        struct reader inlining = v8_bytes(heap, after_function(heap, code, DATA_INLININGS));
        reader_take(&inlining, (uint64_t)position.inlining * INLINING_SIZE);
        uint64_t caller = reader_number(&inlining, sizeof caller);
        int32_t index = (int32_t)reader_number(&inlining, sizeof index);
        if (inlining.failed)
            return false;
        uint64_t shared =
            index < 0 ? v8_optimised_function(heap, code) : literal(heap, code, index);
        calls->all[calls->count++] = (struct v8_call){shared, position.in_script};
        position = v8_position_unpack(caller);
    }
    calls->all[calls->count++] =
        (struct v8_call){v8_optimised_function(heap, code), position.in_script};
    return position.inlining == V8_NOT_INLINED && position.in_script != V8_NO_POSITION;
}

/* The table of safepoints follows the instructions. Its fields are as wide as its header says. */
static int64_t maglev_entry(const struct v8_heap *heap, const struct v8_code *code, uint64_t offset,
                            bool is_waiting)
{
    uint64_t table = code->start + code->size;
    uint64_t header = v8_number_at(heap, table + heap->layout->release->safepoint_count, V8_WORD);
    uint32_t count = MIN((uint32_t)header, ENTRIES_MAX), widths = header >> 32;
    size_t registers_size = widths >> 1 & 7, pc_size = widths >> 4 & 7,
           index_size = widths >> 7 & 7;
    bool has_entries = widths & 1;
    uint64_t at = table + SAFEPOINTS_HEADER;
    for (uint32_t i = 0; has_entries && i < count; i++) {
        /* These two are stored plus one. */
        int64_t entry = (int64_t)v8_number_at(heap, at + pc_size, index_size) - 1;
        uint64_t exit = v8_number_at(heap, at + pc_size + index_size, pc_size) - 1;
        if (v8_number_at(heap, at, pc_size) == offset || (is_waiting && exit == offset)) {
            uint64_t recorded = v8_integer(entry_field(heap, code, entry, ENTRY_PC));
            return recorded == exit ? entry : NO_ENTRY;
        }
        at += 2 * pc_size + index_size + 1 + registers_size;
    }
    return NO_ENTRY;
}

struct operation {
    size_t opcode;
    uint32_t operands[OPERANDS_MAX];
};

/* The last opcode, and all beyond it, repeat operations of an earlier translation. */
static struct operation read_operation(const struct v8_tables *tables, struct reader *from)
{
    struct operation operation = {reader_number(from, 1)};
    if (operation.opcode >= tables->opcode_count)
        return (struct operation){tables->opcode_count - 1,
                                  {operation.opcode - tables->opcode_count}};
    for (size_t i = 0; i < tables->operand_counts[operation.opcode] && i < OPERANDS_MAX; i++)
        operation.operands[i] = reader_uleb128(from);
    return operation;
}

static int64_t signed_operand(uint32_t operand)
{
    return operand & 1 ? -(int64_t)(operand >> 1) : operand >> 1;
}

/* A translation lists the frames that the interpreter would have, outermost first. */
static bool translate(struct v8_heap *heap, const struct v8_code *code, uint64_t start,
                      struct v8_calls *calls)
{
    const struct v8_tables *tables = heap->layout->release->tables;
    struct reader own = v8_bytes(heap, data_at(heap, code, DATA_TRANSLATIONS)), basis = own;
    reader_take(&own, start);
    struct operation begin = read_operation(tables, &own);
    reader_take(&basis, start - begin.operands[0]);
    read_operation(tables, &basis);
    size_t left = calls->count = signed_operand(begin.operands[2]);
    if (left > V8_CALLS_MAX)
        return false;

    for (uint32_t repeats = 0; left && !own.failed;) {
        struct operation operation = read_operation(tables, &basis);
        if (!repeats) {
            struct operation next = read_operation(tables, &own);
            if (next.opcode == tables->opcode_count - 1)
                repeats = next.operands[0];
            else
                operation = next;
        }
        if (repeats && basis.failed)
            return false;
        repeats -= repeats > 0;
        if (operation.opcode >= FRAME_OPCODES)
            continue;
        struct v8_call *call = &calls->all[--left];
        *call = (struct v8_call){literal(heap, code, signed_operand(operation.operands[1])),
                                 V8_NO_POSITION};
        if (operation.opcode < INTERPRETED_OPCODES)
            call->position = v8_position_in_bytecode(heap, v8_function_bytecode(heap, call->shared),
                                                     signed_operand(operation.operands[0]));
    }
    return !own.failed && calls->count &&
           calls->all[calls->count - 1].shared == v8_optimised_function(heap, code);
}

bool v8_optimised_calls(struct v8_heap *heap, const struct v8_code *code, uint64_t return_address,
                        bool is_waiting, struct v8_calls *calls)
{
    int64_t offset = (int64_t)(return_address - code->start);
    calls->count = 0;
    if (code->tier == V8_TIER_TURBOFAN)
        return turbofan_calls(heap, code, offset, is_waiting, calls);
    /* Maglev keeps no table of positions unless a profiler runs. */
    if (heap->layout->release->safepoint_count < 0)
        return false;
    int64_t entry = maglev_entry(heap, code, offset, is_waiting);
    return entry != NO_ENTRY &&
           translate(heap, code, v8_integer(entry_field(heap, code, entry, ENTRY_TRANSLATION)),
                     calls);
}
