#include "backtracer/inspect/runtimes/php/calls.h"

#include <string.h>

#include "backtracer/base/alloc.h"

enum {
    STRING_LENGTH_MAX = 64 * 1024,
    STEPS_MAX = SCRIPT_FRAMES_MAX,
};

static const char damaged[] = "PHP's chain of calls is damaged, or was being changed";
static const char too_long[] = "there was no room or time for more";

/* A zend_execute_data. */
struct zend_frame {
    uint64_t address, op, return_value, function, object, previous;
    uint32_t info;
};

struct walk {
    struct php_engine *engine;
    struct php_calls *calls;
    struct address_table seen;
    struct zend_frame callee; /* the last frame that was passed */
    bool has_left_fiber;
};

void php_engine_deinit(struct php_engine *engine)
{
    address_table_deinit(&engine->functions);
    address_table_deinit(&engine->strings);
}

void php_calls_deinit(struct php_calls *calls)
{
    free(calls->all);
}

/* 0 if it is unreadable. */
static uint64_t number_at(const struct php_engine *engine, uint64_t address, size_t size)
{
    uint64_t number = 0;
    return page_cache_read(engine->memory, address, &number, size) ? number : 0;
}

static uint64_t word_at(const struct php_engine *engine, uint64_t address)
{
    return number_at(engine, address, sizeof(uint64_t));
}

/* Up to its first NUL, which ends the part of an anonymous class's name that PHP shows. */
static const char *string_at(struct php_engine *engine, uint64_t address)
{
    char *known = address ? address_table_get(&engine->strings, address) : NULL;
    if (known || !address)
        return known;
    uint64_t length = word_at(engine, address + PHP_STRING_LENGTH);
    char text[SCRIPT_TEXT_MAX], end;
    if ((number_at(engine, address + PHP_STRING_TYPE, 1) & PHP_GC_TYPE_MASK) != PHP_IS_STRING ||
        !length || length > STRING_LENGTH_MAX ||
        !page_cache_read(engine->memory, address + PHP_STRING_TEXT + length, &end, 1) || end ||
        !page_cache_read_string(engine->memory, address + PHP_STRING_TEXT, text, sizeof text) ||
        !*text)
        return NULL;
    known = arena_string(engine->arena, text);
    address_table_put(&engine->strings, address, known);
    return known;
}

static bool read_name(struct php_engine *engine, uint64_t address, struct php_function *function)
{
    uint64_t name = word_at(engine, address + PHP_FUNCTION_NAME);
    uint64_t scope = word_at(engine, address + PHP_FUNCTION_SCOPE);
    function->name = string_at(engine, name);
    if (!function->name || !scope)
        return function->name || !name;
    const char *class = string_at(engine, word_at(engine, scope + PHP_CLASS_NAME));
    if (class)
        function->name = arena_format(engine->arena, "%s::%s", class, function->name);
    return class;
}

static const struct php_function *function_at(struct php_engine *engine, uint64_t address)
{
    struct php_function *known = address_table_get(&engine->functions, address);
    if (known)
        return known;
    struct php_function function = {0};
    uint64_t type = number_at(engine, address, 1);
    bool is_script = type == PHP_ZEND_USER_FUNCTION || type == PHP_ZEND_EVAL_CODE;
    if (is_script &&
        (number_at(engine, address + PHP_FUNCTION_FLAGS, 4) & PHP_ZEND_ACC_CALL_VIA_TRAMPOLINE)) {
        function.is_hidden = true; /* it is about to become __call(), and its name is an argument */
    } else if (is_script) {
        function.file = string_at(engine, word_at(engine, address + engine->layout->file));
        function.ops = word_at(engine, address + engine->layout->ops);
        function.op_count = (uint32_t)number_at(engine, address + engine->layout->op_count, 4);
        if (!function.file || !function.ops || !read_name(engine, address, &function))
            return NULL;
    } else if (type == PHP_ZEND_INTERNAL_FUNCTION && read_name(engine, address, &function)) {
        function.is_hidden = !function.name;
    } else {
        return NULL;
    }
    known = arena_alloc(engine->arena, sizeof *known);
    *known = function;
    address_table_put(&engine->functions, address, known);
    return known;
}

static bool has_op(const struct php_function *function, uint64_t op)
{
    uint64_t offset = op - function->ops;
    return offset % PHP_OP_SIZE == 0 && offset / PHP_OP_SIZE < function->op_count;
}

uint32_t php_line_at(const struct php_engine *engine, const struct php_function *function,
                     uint64_t op)
{
    return has_op(function, op) ? (uint32_t)number_at(engine, op + PHP_OP_LINE, 4) : 0;
}

static uint64_t opcode_at(const struct php_engine *engine, uint64_t op)
{
    return number_at(engine, op + PHP_OP_CODE, 1);
}

static bool is_call(uint64_t opcode)
{
    return opcode == PHP_ZEND_DO_FCALL || opcode == PHP_ZEND_DO_ICALL ||
           opcode == PHP_ZEND_DO_UCALL || opcode == PHP_ZEND_DO_FCALL_BY_NAME ||
           opcode == PHP_ZEND_INCLUDE_OR_EVAL;
}

static const char *name_of_inclusion(const struct php_engine *engine, uint64_t op)
{
    static const char *const names[] = {[PHP_ZEND_EVAL] = "eval",
                                        [PHP_ZEND_INCLUDE] = "include",
                                        [PHP_ZEND_INCLUDE_ONCE] = "include_once",
                                        [PHP_ZEND_REQUIRE] = "require",
                                        [PHP_ZEND_REQUIRE_ONCE] = "require_once"};
    uint64_t kind = number_at(engine, op + PHP_OP_EXTENDED_VALUE, 4);
    bool includes = opcode_at(engine, op) == PHP_ZEND_INCLUDE_OR_EVAL && kind < COUNT_OF(names);
    return includes ? names[kind] : NULL;
}

/* False also for one that has been read before: the chain is then a circle. */
static bool read_frame(struct walk *walk, uint64_t address, struct zend_frame *frame)
{
    enum {
        WORD = sizeof(uint64_t)
    };
    uint64_t words[PHP_FRAME_PREVIOUS / WORD + 1];
    if (!address || address % WORD || address_table_get(&walk->seen, address) ||
        !page_cache_read(walk->engine->memory, address, words, sizeof words))
        return false;
    address_table_put(&walk->seen, address, walk);
    *frame = (struct zend_frame){address,
                                 words[PHP_FRAME_OP / WORD],
                                 words[PHP_FRAME_RETURN_VALUE / WORD],
                                 words[PHP_FRAME_FUNCTION / WORD],
                                 words[PHP_FRAME_THIS / WORD],
                                 words[PHP_FRAME_PREVIOUS / WORD],
                                 (uint32_t)words[PHP_FRAME_INFO / WORD]};
    return true;
}

static struct php_call *add_call(struct walk *walk, const struct zend_frame *frame,
                                 const struct php_function *function)
{
    struct php_calls *calls = walk->calls;
    calls->all = alloc_grow(calls->all, &calls->capacity, calls->count + 1, sizeof *calls->all);
    calls->all[calls->count] = (struct php_call){frame->address,
                                                 function,
                                                 {SCRIPT_UNPAIRED, function->name, function->file},
                                                 .is_on_other_stack = walk->has_left_fiber};
    return &calls->all[calls->count++];
}

/*
 * Those that wait in `yield from` are not in the chain. A stand-in names the outermost, and each
 * names the one that it waits for, down to the one that runs.
 */
static bool add_waiting_generators(struct walk *walk, uint64_t generator)
{
    struct php_engine *engine = walk->engine;
    struct php_calls *calls = walk->calls;
    size_t first = calls->count;
    uint64_t parent;
    while ((parent = word_at(engine, generator + engine->layout->generator_parent))) {
        struct zend_frame frame;
        if (walk->seen.count >= STEPS_MAX ||
            !read_frame(walk, word_at(engine, generator + engine->layout->generator_frame), &frame))
            break;
        const struct php_function *function =
            frame.function ? function_at(engine, frame.function) : NULL;
        if (!function || !function->file)
            break;
        /* It has already stepped past that instruction. */
        uint64_t op = frame.op - PHP_OP_SIZE;
        op = has_op(function, op) && opcode_at(engine, op) == PHP_ZEND_YIELD_FROM ? op : frame.op;
        add_call(walk, &frame, function)->frame.line =
            opcode_at(engine, op) == PHP_ZEND_YIELD_FROM ? php_line_at(engine, function, op) : 0;
        generator = parent;
    }
    if (parent || generator != walk->callee.return_value) {
        calls->count = first;
        return false;
    }
    for (size_t low = first, high = calls->count; low + 1 < high; low++, high--) {
        struct php_call outer = calls->all[low];
        calls->all[low] = calls->all[high - 1];
        calls->all[high - 1] = outer;
    }
    if (first && calls->count > first) {
        calls->all[calls->count - 1].entry = calls->all[first - 1].entry;
        calls->all[first - 1].entry = 0;
    }
    return true;
}

/* Gives a caller its line, and a file that it has included its name. */
static bool find_place(struct walk *walk, const struct zend_frame *frame,
                       const struct php_function *function, uint32_t *line)
{
    const struct php_engine *engine = walk->engine;
    uint64_t op = frame->op;
    if (op == engine->globals + engine->layout->exception_op) {
        op = word_at(engine, engine->globals + engine->layout->op_before_exception);
        *line = php_line_at(engine, function, op);
        return true;
    }
    if (!has_op(function, op))
        return false;
    /*
     * Any instruction can lead to a destructor or an error handler, which C code then calls. But
     * until the engine makes a call of its own, that call is linked to others that are yet to come.
     */
    if (walk->callee.function && !(walk->callee.info & PHP_ZEND_CALL_TOP) &&
        !is_call(opcode_at(engine, op)))
        return false;
    *line = php_line_at(engine, function, op);
    struct php_calls *calls = walk->calls;
    if (calls->count && !calls->all[calls->count - 1].frame.function)
        calls->all[calls->count - 1].frame.function = name_of_inclusion(engine, op);
    return true;
}

static bool add_frame(struct walk *walk, const struct zend_frame *frame)
{
    struct php_engine *engine = walk->engine;
    if (!frame->function) {
        bool stands_for_generators =
            (frame->info & UINT8_MAX) == PHP_IS_OBJECT &&
            (walk->callee.info & PHP_ZEND_CALL_GENERATOR) &&
            word_at(engine, frame->object + PHP_OBJECT_CLASS) == engine->generator_class;
        return !stands_for_generators || add_waiting_generators(walk, frame->object);
    }
    const struct php_function *function = function_at(engine, frame->function);
    if (!function)
        return false;
    if (function->is_hidden) {
        /* Of the nameless internal functions, one is an absent constructor and one a fiber's root.
         */
        walk->has_left_fiber |= frame->function != engine->pass_function &&
                                number_at(engine, frame->function, 1) == PHP_ZEND_INTERNAL_FUNCTION;
        return true;
    }
    uint32_t line = 0;
    if (function->file && walk->callee.address && !find_place(walk, frame, function, &line))
        return false;
    struct php_call *call = add_call(walk, frame, function);
    call->frame.line = line;
    if (function->file && (frame->info & PHP_ZEND_CALL_TOP))
        call->entry = frame->info & PHP_ZEND_CALL_GENERATOR ? frame->return_value : frame->address;
    if (!function->name && !frame->previous)
        call->frame.function = "{main}";
    return true;
}

void php_calls_read(struct php_calls *calls, struct php_engine *engine, struct deadline deadline)
{
    struct walk walk = {engine, calls};
    uint64_t address = word_at(engine, engine->globals + engine->layout->current_frame);
    while (address && !calls->why_cut) {
        struct zend_frame frame = {0};
        if (walk.seen.count >= STEPS_MAX || deadline_passed(deadline))
            calls->why_cut = too_long;
        else if (!read_frame(&walk, address, &frame) || !add_frame(&walk, &frame))
            calls->why_cut = damaged;
        walk.callee = frame;
        address = frame.previous;
    }
    address_table_deinit(&walk.seen);
}
