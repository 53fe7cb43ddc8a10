/* The input is a list of stray stores into the memory of a PHP that is in a few calls. */
#include "backtracer/inspect/runtimes/php/calls.h"
#include "tests/fuzz/fake_target.h"

enum {
    WORD = sizeof(uint64_t),
    SIZE = 0x1000,
    FRAME = 0x50,
    /* Offsets into that memory. */
    GLOBALS = 0,
    FRAMES = 0x400,
    METHOD = 0x600,
    SCRIPT = 0x700,
    INTERNAL = 0x800,
    CLASS = 0x840,
    NAME = 0x880,
    OPS = 0x900,
    RUNNING = 0xa00, /* generators */
    WAITING = 0xb00,
    USED = 0xc00,
};

static void put(uint8_t *memory, size_t at, uint64_t word)
{
    memcpy(memory + at, &word, WORD);
}

static void point(uint8_t *memory, size_t at, size_t to)
{
    put(memory, at, FAKE_BASE + to);
}

/* An internal function, a generator, the stand-in for one that waits for it, and the script. */
static void synthesise(uint8_t *memory, const struct php_layout *layout)
{
    static const size_t functions[] = {INTERNAL, METHOD, 0, SCRIPT, METHOD};
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        size_t frame = FRAMES + i * FRAME;
        point(memory, frame + PHP_FRAME_OP, OPS + (i == 4 ? PHP_OP_SIZE : 0));
        if (functions[i])
            point(memory, frame + PHP_FRAME_FUNCTION, functions[i]);
        if (i < 3)
            point(memory, frame + PHP_FRAME_PREVIOUS, frame + FRAME);
    }
    point(memory, GLOBALS + layout->current_frame, FRAMES);
    put(memory, FRAMES + FRAME + PHP_FRAME_INFO, PHP_ZEND_CALL_TOP | PHP_ZEND_CALL_GENERATOR);
    point(memory, FRAMES + FRAME + PHP_FRAME_RETURN_VALUE, RUNNING);
    put(memory, FRAMES + 2 * FRAME + PHP_FRAME_INFO, PHP_IS_OBJECT);
    point(memory, FRAMES + 2 * FRAME + PHP_FRAME_THIS, WAITING);
    point(memory, WAITING + PHP_OBJECT_CLASS, CLASS);
    point(memory, WAITING + layout->generator_parent, RUNNING);
    point(memory, WAITING + layout->generator_frame, FRAMES + 4 * FRAME);
    for (size_t function = METHOD; function <= SCRIPT; function += SCRIPT - METHOD) {
        put(memory, function, PHP_ZEND_USER_FUNCTION);
        memory[function + layout->op_count] = 2;
        point(memory, function + layout->ops, OPS);
        point(memory, function + layout->file, NAME);
    }
    put(memory, INTERNAL, PHP_ZEND_INTERNAL_FUNCTION);
    point(memory, INTERNAL + PHP_FUNCTION_NAME, NAME);
    point(memory, METHOD + PHP_FUNCTION_NAME, NAME);
    point(memory, METHOD + PHP_FUNCTION_SCOPE, CLASS);
    point(memory, CLASS + PHP_CLASS_NAME, NAME);
    memory[NAME + PHP_STRING_TYPE] = PHP_IS_STRING;
    memory[NAME + PHP_STRING_LENGTH] = 1;
    memory[NAME + PHP_STRING_TEXT] = 'a';
    memory[OPS + PHP_OP_LINE] = 7;
    memory[OPS + PHP_OP_CODE] = PHP_ZEND_DO_FCALL;
    memory[OPS + PHP_OP_SIZE + PHP_OP_CODE] = PHP_ZEND_YIELD_FROM;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct php_layout *layout = php_layout_for("API20220829,NTS");
    uint8_t memory[SIZE] = {0};
    synthesise(memory, layout);
    /* Each store is of a pointer into the memory, or of one byte. */
    uint16_t store[2];
    for (size_t i = 0; i + sizeof store <= size; i += sizeof store) {
        memcpy(store, data + i, sizeof store);
        size_t at = store[0] % USED;
        if (store[1] & 1)
            point(memory, at - at % WORD, store[1] % USED - store[1] % WORD);
        else
            memory[at] = (uint8_t)(store[1] >> 8);
    }
    struct fake_target fake = fake_target_over(memory, SIZE);
    struct arena arena = {0};
    struct php_engine engine = {page_cache_create(fake_read, &fake, (size_t)4 * SIZE), &arena,
                                layout, FAKE_BASE + GLOBALS, FAKE_BASE + CLASS};
    struct php_calls calls = {0};
    php_calls_read(&calls, &engine, DEADLINE_NEVER);
    REQUIRE(size >= sizeof store || (calls.count == 4 && !calls.why_cut));
    REQUIRE(calls.count <= SIZE / WORD);
    for (size_t i = 0; i < calls.count; i++) {
        const struct php_call *call = &calls.all[i];
        REQUIRE(call->frame.function || call->frame.file);
        REQUIRE(call->frame.file || !call->frame.line);
        REQUIRE(!call->frame.file || strlen(call->frame.file) < SCRIPT_TEXT_MAX);
    }
    php_calls_deinit(&calls);
    php_engine_deinit(&engine);
    page_cache_destroy(engine.memory);
    arena_deinit(&arena);
    return 0;
}
