/*
 * A small CPython of each version is laid out in memory. The input is a list of stray stores into
 * it, and with none its frames and names must be read.
 */
#include "backtracer/inspect/runtimes/python/interpreters.h"
#include "tests/fuzz/fake_target.h"

enum {
    WORD = sizeof(uint64_t),
    SIZE = 0x10000,
    OBJECT_SIZE = 256,
    FIELDS_MAX = 512,
    THREAD_POINTER = 0x7000000,
    FIRST_LINE = 7,
};

struct store {
    uint16_t field, kind;
    uint32_t value;
};

/* Most of the memory is never read, so the stores aim at the fields that were written. */
static struct world {
    uint8_t bytes[SIZE];
    uint64_t used, fields[FIELDS_MAX];
    size_t field_count;
    struct python python;
} world;

static const struct python_layout *const layout = &world.python.layout;

static uint64_t allocate(size_t size)
{
    world.used += size;
    REQUIRE(world.used + WORD <= SIZE);
    return FAKE_BASE + world.used - size;
}

static void put_sized(uint64_t address, uint64_t value, size_t size)
{
    memcpy(world.bytes + (address - FAKE_BASE), &value, size);
    REQUIRE(world.field_count < FIELDS_MAX);
    world.fields[world.field_count++] = address;
}

static void put(uint64_t address, uint64_t value)
{
    put_sized(address, value, WORD);
}

static uint64_t object(enum python_type type)
{
    uint64_t address = allocate(OBJECT_SIZE);
    put(address + layout->object_type, world.python.types[type]);
    return address;
}

static uint64_t sequence(enum python_type type, int32_t start, const char *text)
{
    uint64_t address = object(type);
    put(address + layout->object_size, strlen(text));
    memcpy(world.bytes + (address - FAKE_BASE) + start, text, strlen(text) + 1);
    return address;
}

static uint64_t string(const char *text)
{
    uint64_t address = sequence(PYTHON_STRING, layout->ascii_data, text);
    put_sized(address + layout->string_state,
              1U << layout->kind_shift | 1U << layout->compact_shift | 1U << layout->ascii_shift,
              4);
    return address;
}

static uint64_t dict(uint64_t key, uint64_t value)
{
    uint64_t address = object(PYTHON_DICT), keys = allocate(OBJECT_SIZE);
    put(address + layout->dict_keys, keys);
    put(address + layout->dict_values, 0);
    put(keys + layout->keys_size, layout->minor < 11 ? 8 : 3);
    put(keys + layout->keys_count, 1);
    uint64_t hash = keys + layout->keys_indices + 8;
    put(hash + WORD, key);
    put(hash + WORD + WORD, value);
    return address;
}

static uint64_t modules(void)
{
    uint64_t id = object(PYTHON_INTEGER), module = object(PYTHON_MODULE);
    put(id + layout->object_size, layout->minor < 12 ? 1 : 8);
    put(id + layout->object_size + WORD, THREAD_POINTER);
    uint64_t type = allocate(1024), thread = allocate(OBJECT_SIZE);
    put(type + layout->type_flags, 0);
    put(type + layout->type_dict_offset, 64);
    put(thread + layout->object_type, type);
    put(thread + 64, dict(string("_name"), string("worker")));
    put(module + layout->module_dict, dict(string("_active"), dict(id, thread)));
    return dict(string("threading"), module);
}

static uint64_t frame(const char *name, uint64_t previous)
{
    uint64_t code = object(PYTHON_CODE), address = allocate(OBJECT_SIZE);
    put(code + layout->code_name, string(name));
    put(code + layout->code_file, string("a.py"));
    put_sized(code + layout->code_first_line, FIRST_LINE - 1, 4);
    put_sized(code + layout->code_flags, 0x80, 4);
    const char *lines = layout->minor < 11 ? "\2\1\2\1" : "\xef\2";
    put(code + layout->code_lines, sequence(PYTHON_BYTES, layout->bytes_data, lines));
    put(address + layout->frame_code, code);
    put(address + layout->frame_previous, previous);
    if (layout->minor < 11) {
        put_sized(address + layout->frame_instruction, layout->minor < 10 ? 2 : 0, 4);
        return address;
    }
    put(code + layout->object_size, 8);
    put(address + layout->frame_instruction, code + layout->code_instructions);
    if (layout->code_copies) {
        uint64_t copies = allocate(OBJECT_SIZE);
        put(code + layout->code_copies, copies);
        put(copies + layout->copies_entries, code + layout->code_instructions);
    }
    if (layout->frame_is_entry)
        put_sized(address + layout->frame_is_entry, !previous, 1);
    return address;
}

static uint64_t chain(void)
{
    uint64_t cframe = allocate(OBJECT_SIZE), stand_in = 0;
    if (layout->owned_by_evaluator) {
        stand_in = allocate(OBJECT_SIZE);
        put_sized(stand_in + layout->frame_owner, layout->owned_by_evaluator, 1);
        put(stand_in + layout->frame_previous, 0);
    }
    uint64_t inner = frame("inner", frame("outer", stand_in));
    if (layout->minor != 11 && layout->minor != 12)
        return inner;
    put(cframe + layout->cframe_frame, inner);
    put(cframe + layout->cframe_previous, allocate(OBJECT_SIZE));
    return cframe;
}

static void build(size_t choice)
{
    size_t count = 1;
    while (python_layouts[count].minor)
        count++;
    memset(&world, 0, sizeof world);
    world.python.layout = python_layouts[choice % count];
    for (size_t i = 0; i < PYTHON_TYPE_COUNT; i++)
        world.python.types[i] = allocate(WORD);
    world.python.runtime = allocate(2048);
    uint64_t interpreter = allocate(16384), state = allocate(2048);
    put(world.python.runtime + layout->interpreters, interpreter);
    put(interpreter + layout->interpreter_next, 0);
    put(interpreter + layout->interpreter_threads, state);
    put(interpreter + layout->interpreter_modules, modules());
    put(state + layout->thread_next, 0);
    put(state + layout->thread_id, THREAD_POINTER);
    put(state + layout->thread_frame, chain());
    if (layout->thread_task)
        put(state + layout->thread_task, 0);
}

static void apply(struct store store)
{
    uint8_t *field = world.bytes + (world.fields[store.field % world.field_count] - FAKE_BASE);
    uint64_t old, other;
    memcpy(&old, field, WORD);
    memcpy(&other, world.bytes + (world.fields[store.value % world.field_count] - FAKE_BASE), WORD);
    uint64_t choices[] = {other, store.value, -(uint64_t)store.value, old + (int8_t)store.value,
                          old ^ UINT64_C(1) << store.value % 64};
    if (store.kind % 8 < COUNT_OF(choices))
        memcpy(field, &choices[store.kind % 8], WORD);
    else
        world.bytes[store.value % world.used] = store.kind >> 8;
}

static void read_world(bool is_intact)
{
    struct fake_target fake = fake_target_over(world.bytes, SIZE);
    fake.target.cache_limit = SIZE;
    CLEANUP(report_deinit) struct report report = {0};
    struct report_thread *reported = report_add_thread(&report, 1, "python");
    struct thread thread = {.tid = 1, .thread_pointer = THREAD_POINTER};
    struct snapshot_thread selected = {&thread};
    struct snapshot snapshot = {&report.notes, .deadline = DEADLINE_NEVER,
                                .memory_left = UINT64_MAX, .selected = &selected,
                                .selected_count = 1};
    process_init(&snapshot.process, &fake.target);
    struct script_stack stack = {0};
    struct inspection inspection = {&snapshot, &snapshot.process, NULL, &report, .scripts = &stack};
    struct script_reading reading = {&inspection, NULL, SCRIPT_PYTHON};
    struct python python = world.python;
    python.reading = &reading;
    python.memory = snapshot.process.memory;
    python_read_interpreters(&python);

    for (size_t i = 0; i < stack.count; i++)
        REQUIRE(strlen(stack.frames[i].function) + strlen(stack.frames[i].file) <
                (size_t)2 * SCRIPT_TEXT_MAX);
    if (is_intact) {
        REQUIRE(stack.count == 2 && strcmp(stack.frames[1].function, "outer") == 0);
        REQUIRE(stack.frames[0].line == FIRST_LINE);
        REQUIRE(reported->script_name && strcmp(reported->script_name, "worker") == 0);
    }
    free(stack.frames);
    process_deinit(&snapshot.process);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct store store;
    build(size ? data[0] : 0);
    for (size_t at = 1; at + sizeof store <= size; at += sizeof store) {
        memcpy(&store, data + at, sizeof store);
        apply(store);
    }
    read_world(size <= sizeof store);
    return 0;
}
