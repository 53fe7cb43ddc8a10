#include "backtracer/inspect/runtimes/v8/function.h"

#include <string.h>

enum {
    SHARED_DATA = 8, /* its bytecode, or what leads to that */
    INTERPRETER_DATA_BYTECODE = 8,
    DEBUG_INFO_SCRIPT = 24,

    SCOPE_SLOTS = 8,
    SCOPE_LOCAL_COUNT = 24,
    SCOPE_INLINE_NAMES_MAX = 74, /* more are in a table of their own */

    SCRIPT_SOURCE = 8,
    SCRIPT_NAME = 16,
    SCRIPT_LINE_OFFSET = 24,
    SCRIPT_COLUMN_OFFSET = 32,

    BLOCK = 2048, /* units of source */
    SOURCE_MAX = 64 << 20,
};

/* Both count from 0. */
struct line {
    uint32_t number, start;
};

/* V8 has a table of lines only after an error's stack was printed, so we count them. */
struct script {
    const char *file;
    uint64_t source;
    uint32_t length;
    int32_t line_offset, column_offset;
    struct line *blocks; /* the line that each block begins in */
    uint32_t blocks_known;
};

struct function {
    const char *name;
    struct script *script; /* NULL for a builtin */
};

/* After a scope's locals come the function's name, its slot, and the name that V8 inferred. */
static uint64_t name_in_scope(const struct v8_heap *heap, uint64_t scope)
{
    int64_t locals = v8_integer(v8_field(heap, scope, SCOPE_LOCAL_COUNT));
    int64_t slot =
        heap->layout->scope_first_local + locals + (locals <= SCOPE_INLINE_NAMES_MAX ? locals : 1);
    int64_t at = SCOPE_SLOTS + slot * V8_WORD;
    if (locals < 0 || !v8_is_integer(v8_field(heap, scope, at + V8_WORD)))
        return 0;
    uint64_t name = v8_field(heap, scope, at);
    return v8_string_length(heap, name) ? name : v8_field(heap, scope, at + 2L * V8_WORD);
}

static struct script *script_of(struct v8_heap *heap, uint64_t shared)
{
    uint64_t object = v8_field(heap, shared, heap->layout->shared_script);
    if (v8_type(heap, object) == heap->layout->type.debug_info)
        object = v8_field(heap, object, DEBUG_INFO_SCRIPT);
    if (v8_type(heap, object) != heap->layout->type.script)
        return NULL;
    struct script *script = address_table_get(&heap->scripts, object);
    if (script)
        return script;
    script = arena_alloc(&heap->scratch, sizeof *script);
    address_table_put(&heap->scripts, object, script);
    script->file = v8_string_text(heap, v8_field(heap, object, SCRIPT_NAME));
    /* The rest of such a URL is the source itself. */
    if (script->file && strncmp(script->file, "data:", strlen("data:")) == 0)
        script->file = "data:";
    script->source = v8_field(heap, object, SCRIPT_SOURCE);
    script->length = MIN(v8_string_length(heap, script->source), SOURCE_MAX);
    script->line_offset = v8_integer(v8_field(heap, object, SCRIPT_LINE_OFFSET));
    script->column_offset = v8_integer(v8_field(heap, object, SCRIPT_COLUMN_OFFSET));
    size_t size = (script->length / BLOCK + 1) * sizeof *script->blocks;
    if (!v8_spend(heap, size))
        return script;
    script->blocks = arena_alloc(&heap->scratch, size);
    script->blocks_known = 1;
    return script;
}

/* Moves `line` over `count` units, at most a block. */
static bool count_lines(struct v8_heap *heap, const struct script *script, uint32_t from,
                        uint32_t count, struct line *line)
{
    uint16_t units[BLOCK + 1];
    units[count] = 0;
    if (!v8_string_read(heap, script->source, from, MIN(count + 1, script->length - from), units))
        return false;
    for (uint32_t i = 0; i < count; i++)
        if (units[i] == '\n' || (units[i] == '\r' && units[i + 1] != '\n') || units[i] == 0x2028 ||
            units[i] == 0x2029)
            *line = (struct line){line->number + 1, from + i + 1};
    return true;
}

static void locate(struct v8_heap *heap, struct script *script, uint32_t position,
                   struct script_frame *frame)
{
    uint32_t block = position / BLOCK;
    for (; script->blocks_known <= block; script->blocks_known++) {
        uint32_t last = script->blocks_known - 1;
        struct line *next = &script->blocks[last + 1];
        *next = script->blocks[last];
        if (!v8_spend(heap, BLOCK) || !count_lines(heap, script, last * BLOCK, BLOCK, next))
            return;
    }
    struct line line = script->blocks[block];
    if (!count_lines(heap, script, block * BLOCK, position % BLOCK, &line))
        return;
    int64_t number = (int64_t)line.number + script->line_offset + 1;
    int64_t column = (int64_t)position - line.start + (line.number ? 0 : script->column_offset) + 1;
    if (number > 0) {
        frame->line = number;
        frame->column = MAX(column, 0);
    }
}

bool v8_function_describe(struct v8_heap *heap, uint64_t shared, int64_t position,
                          struct script_frame *frame)
{
    struct function *function = address_table_get(&heap->functions, shared);
    if (!function) {
        if (v8_type(heap, shared) != heap->layout->type.shared)
            return false;
        uint64_t name = v8_field(heap, shared, heap->layout->shared_name);
        if (v8_type(heap, name) == heap->layout->type.scope_info)
            name = name_in_scope(heap, name);
        else if (name && !v8_is_string(heap, name))
            return false;
        function = arena_alloc(&heap->scratch, sizeof *function);
        function->name = v8_string_length(heap, name) ? v8_string_text(heap, name) : "<anonymous>";
        function->script = script_of(heap, shared);
        address_table_put(&heap->functions, shared, function);
    }
    struct script *script = function->script;
    *frame = (struct script_frame){.function = function->name, script ? script->file : NULL};
    if (script && script->file && script->blocks && position >= 0 && position <= script->length)
        locate(heap, script, position, frame);
    return true;
}

uint64_t v8_function_bytecode(const struct v8_heap *heap, uint64_t shared)
{
    const struct v8_layout *layout = heap->layout;
    uint64_t data = v8_field(heap, shared, SHARED_DATA);
    if (v8_type(heap, data) == layout->type.code)
        data = v8_field(heap, data, layout->release->code_data);
    if (v8_type(heap, data) == layout->type.interpreter_data)
        data = v8_field(heap, data, INTERPRETER_DATA_BYTECODE);
    return v8_type(heap, data) == layout->type.bytecode ? data : 0;
}
