/* The input chooses a release of V8, and overwrites words of a small heap with a frame per tier. */
#include "backtracer/base/alloc.h"
#include "backtracer/inspect/runtimes/v8/frame.h"
#include "tests/fuzz/fake_target.h"

enum {
    SIZE = 0x2000,
    BUILTINS = FAKE_BASE + SIZE, /* the interpreter is in the program's file */
    HEADER = 64,                 /* of bytecode and of instructions */
    TIERS = 4,
    BASELINE_KIND = 10,
};

enum type {
    STRING = 8,
    CONS_STRING = 9,
    MAP = 200,
    CONTEXT,
    SHARED,
    WRAPPER,
    SCOPE,
    SCRIPT,
    DEBUG_INFO,
    BYTECODE,
    INTERPRETER_DATA,
    CODE,
    INSTRUCTIONS,
    BYTES,
    ARRAY,
    FUNCTION,
};

static const struct v8_release releases[] = {
    {13, 6, &v8_tables_13, 24, 8, 16, 52, 56, 40, 3, 7, 4, false},
    {14, 6, &v8_tables_14, 24, 8, 16, 52, 56, 40, 3, 7, 4, true},
    {10, 2, &v8_tables_10, 24, 8, 16, 52, 56, 0, 3, 7, -1, false},
};

static uint8_t memory[SIZE];
static size_t used;

static uint64_t place(const void *bytes, size_t size)
{
    uint64_t address = FAKE_BASE + used;
    memcpy(memory + used, bytes, size);
    used += roundup(size, 16);
    return address;
}

static void store(uint64_t object, size_t offset, const void *bytes, size_t size)
{
    memcpy(memory + (object - V8_TAG - FAKE_BASE) + offset, bytes, size);
}

#define WORDS(...) place((uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))
#define INTEGER(value) ((uint64_t)(value) << 32)
#define OBJECT(type, ...) (WORDS(map_of(type), __VA_ARGS__) + V8_TAG)
#define BYTE_ARRAY(text) sized(BYTES, text, sizeof(text) - 1)

/* The first is the map of maps. */
static uint64_t map_of(enum type type)
{
    return WORDS(FAKE_BASE + V8_TAG, INTEGER(type)) + V8_TAG;
}

static uint64_t sized(enum type type, const char *bytes, size_t size)
{
    uint64_t object = OBJECT(type, INTEGER(size));
    place(bytes, size);
    return object;
}

/* Returns an address after a call, which is the first entry of each table. */
static uint64_t add_code(int kind, uint64_t data, uint64_t positions)
{
    uint64_t stream = OBJECT(INSTRUCTIONS, 0, 0, 0, 0, 0, 0, 0);
    uint64_t start = WORDS(0, 0);
    WORDS(INTEGER(1), 1 | 1 << 4 | 1 << 7, 8 | 1 << 8 | 9 << 16); /* Maglev's safepoints */
    uint64_t code = OBJECT(CODE, data, positions, 0, 0, start, INTEGER(kind), 16);
    store(stream, V8_WORD, &code, sizeof code);
    return start + 8;
}

static void build(struct v8_frame *frames)
{
    memset(memory, 0, sizeof memory);
    used = 0;
    map_of(MAP);
    uint64_t text = sized(STRING, "a\nb\r\nc", 6);
    uint64_t script = OBJECT(SCRIPT, OBJECT(CONS_STRING, INTEGER(12), text, text), text, 0, 0);
    uint64_t scope = OBJECT(SCOPE, 0, 0, 0, text, 0, text);
    uint64_t positions = BYTE_ARRAY("\0\x0c"); /* the third unit */
    uint64_t bytecode = OBJECT(BYTECODE, INTEGER(2), 0, positions, 0, 0, 0, 0, 0x0b);
    uint64_t shared = OBJECT(SHARED, bytecode, scope, script);
    uint64_t translations = BYTE_ARRAY("\x0e\0\2\2\1\0\0\0\0");
    uint64_t data =
        OBJECT(ARRAY, INTEGER(15), translations, 0, 0, OBJECT(ARRAY, INTEGER(1), shared), 0, 0, 0,
               OBJECT(WRAPPER, shared), positions, INTEGER(12), 0, 0, 0, 0, INTEGER(8));
    uint64_t pcs[TIERS] = {
        BUILTINS + 8,
        add_code(BASELINE_KIND, bytecode, BYTE_ARRAY("\4\x0c")),
        add_code(BASELINE_KIND + 1, data, 0),
        add_code(BASELINE_KIND + 2, data, positions),
    };
    uint64_t sp =
        WORDS(INTEGER(HEADER - V8_TAG), bytecode, 0, OBJECT(FUNCTION, shared), OBJECT(CONTEXT, 0));
    for (size_t i = 0; i < TIERS; i++)
        frames[i] = (struct v8_frame){pcs[i], sp, sp + 5L * V8_WORD, V8_CALLEES_SCRIPT};
}

/* Four bytes are one stray store: of a pointer, a small integer or a byte. */
static void corrupt(const uint8_t *change)
{
    size_t at = (change[0] | change[1] << 8) % used, kind = change[3] % 3;
    uint64_t pointer = FAKE_BASE + change[2] * 16UL % used + V8_TAG;
    uint64_t word = kind == 1 ? pointer : INTEGER((int8_t)change[2]);
    if (kind)
        memcpy(memory + at - at % V8_WORD, &word, sizeof word);
    else
        memory[at] = change[2];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t release = size ? data[0] % COUNT_OF(releases) : 0;
    struct v8_layout layout = {
        &releases[release],
        {FUNCTION, CONTEXT, CONTEXT, SHARED, WRAPPER, SCOPE, SCRIPT, DEBUG_INFO, BYTECODE,
         INTERPRETER_DATA, CODE, INSTRUCTIONS, MAP, BYTES, BYTES},
        .function_shared = 8,
        .shared_name = 16,
        .shared_script = 24,
        .scope_first_local = 3,
        .bytecode_start = HEADER,
        .code_header_size = HEADER,
        .baseline_kind = BASELINE_KIND,
    };
    struct v8_frame frames[TIERS];
    build(frames);
    for (size_t i = 1; i + 4 <= size; i += 4)
        corrupt(data + i);

    struct fake_target fake = fake_target_over(memory, SIZE);
    fake.target.cache_limit = 4UL * SIZE;
    struct process process;
    process_init(&process, &fake.target);
    AUTO_FREE char *map = alloc_format("%x-%x rwxp 0 00:00 0\n%x-%x r-xp 0 08:01 1 /bin/node\n",
                                       FAKE_BASE, BUILTINS, BUILTINS, BUILTINS + SIZE);
    memory_map_parse(&process.map, map);
    struct arena names = {0};
    struct v8_heap heap = {&process, &layout, &names};
    for (size_t i = 0; i < TIERS; i++) {
        const struct v8_place *found = v8_frame_read(&heap, &frames[i]);
        REQUIRE(!found->count || !found->frames[found->count - 1].inlined);
        for (size_t j = 0; j < found->count; j++) {
            const char *name = found->frames[j].function;
            REQUIRE(!name || strlen(name) <= SCRIPT_TEXT_MAX);
        }
        if (size == 0)
            REQUIRE(found->count == 1 && found->frames[0].line == 2);
    }
    v8_heap_deinit(&heap);
    arena_deinit(&names);
    process_deinit(&process);
    return 0;
}
