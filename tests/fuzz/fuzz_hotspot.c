/*
 * A small JVM is laid out here, with one thread that runs compiled code for an interpreted caller.
 * The input picks its version and then overwrites its memory, a few bytes at a time.
 */
#include "backtracer/arch/arch.h"
#include "backtracer/inspect/runtimes/hotspot/hotspot.h"
#include "tests/fuzz/fake_target.h"

enum {
    /* Every field is at the same offset in whatever has it: see set_facts(). */
    OBJECT_SIZE = 8 * VM_FACT_COUNT + 320,
    STATICS = FAKE_BASE,
    THREAD = STATICS + OBJECT_SIZE,
    METHOD = THREAD + OBJECT_SIZE, /* and its body, its pool and its class */
    STACK = METHOD + OBJECT_SIZE,
    CODE = STACK + 512,
    SEGMENT_SHIFT = 11,
    COMPILED = CODE,
    INTERPRETER = CODE + (1 << SEGMENT_SHIFT),
    END = INTERPRETER + (1 << SEGMENT_SHIFT),
    TAIL = 8 * VM_FACT_COUNT + 8, /* where an object has room for what is no field */
    CALL_STUB = INTERPRETER + TAIL + 128,
};

static uint8_t memory[END - FAKE_BASE];
static struct hotspot_vm vm;

static void put(uint64_t address, uint64_t word)
{
    memcpy(memory + (address - FAKE_BASE), &word, sizeof word);
}

static void set(uint64_t object, enum vm_fact field, uint64_t value)
{
    put(object + vm.facts[field], value);
}

static uint64_t text_at(uint64_t address, const char *text)
{
    memcpy(memory + (address - FAKE_BASE), text, strlen(text) + 1);
    return address;
}

static void set_facts(int version)
{
    static const enum vm_fact statics[] = {VM_THREADS,    VM_THREAD_CLASS, VM_STRING_CLASS,
                                           VM_OOP_BASE,   VM_OOP_SHIFT,    VM_FLAGS,
                                           VM_FLAG_COUNT, VM_CLASS_BASE,   VM_CLASS_SHIFT};
    vm = (struct hotspot_vm){.version = version, .heap_count = 1, .call_stub_return = CALL_STUB};
    vm.heaps[0] = (struct code_heap){CODE, END, STATICS + TAIL, SEGMENT_SHIFT};
    for (size_t fact = 0; fact < VM_FACT_COUNT; fact++)
        vm.facts[fact] = 8 * fact;
    for (size_t i = 0; i < COUNT_OF(statics); i++)
        vm.facts[statics[i]] += STATICS;
    vm.facts[VM_BLOCK_SIZE] = vm.facts[VM_THREAD_ANCHOR] = vm.facts[VM_PC_OFFSET] = 0;
    vm.facts[VM_PC_SCOPE] = 4;
    vm.facts[VM_PC_SIZE] = 8;
    vm.facts[VM_POOL_SIZE] = TAIL;
    vm.facts[VM_BODY_SIZE] = TAIL + 64;
}

static void lay_out_method(void)
{
    static const enum vm_fact selves[] = {VM_METHOD_BODY, VM_BODY_POOL, VM_POOL_CLASS,
                                          VM_CLASS_NAME, VM_CLASS_POOL};
    for (size_t i = 0; i < COUNT_OF(selves); i++)
        set(METHOD, selves[i], METHOD);
    set(METHOD, VM_SYMBOL_LENGTH, 4);
    text_at(METHOD + vm.facts[VM_SYMBOL_TEXT], "name");
    set(METHOD, VM_POOL_LENGTH, 2);
    put(METHOD + TAIL + 8, METHOD);
    set(METHOD, VM_BODY_NAME, 1);
    set(METHOD, VM_SOURCE_FILE, 1);
    set(METHOD, VM_BODY_FLAGS, 1);
    set(METHOD, VM_BODY_CODE_SIZE, 8);
    text_at(METHOD + vm.facts[VM_BODY_SIZE] + 8, "\x07\x09\xff\x05\x05");
    set(METHOD, VM_CLASS_FIELD_COUNT, 1);
    set(METHOD, VM_CLASS_FIELDS, METHOD + TAIL + 128);
    text_at(METHOD + TAIL + 132, "\x02\x01\x02\x01\x09\x01\x01");
    set(0, VM_THREAD_CLASS, METHOD);
    set(0, VM_STRING_CLASS, METHOD);
}

static void lay_out_blob(uint64_t blob, const char *name)
{
    set(blob, VM_BLOCK_USED, 1);
    set(blob, VM_BLOB_NAME, text_at(blob + TAIL, name));
    set(blob, VM_BLOB_CODE, (vm.version < 25 ? blob : 0) + TAIL + 64);
    set(blob, VM_BLOB_FRAME_SIZE, 4);
}

static void lay_out_code(void)
{
    lay_out_blob(INTERPRETER, "Interpreter");
    lay_out_blob(COMPILED, "nmethod");
    set(COMPILED, VM_NMETHOD_METHOD, METHOD);
    set(COMPILED, VM_NMETHOD_STUBS, TAIL + 256);
    set(COMPILED, VM_NMETHOD_IMMUTABLE_DATA, COMPILED);
    set(COMPILED, VM_BLOB_MUTABLE_DATA, COMPILED);
    set(COMPILED, VM_NMETHOD_PCS, TAIL + 16);
    set(COMPILED, VM_NMETHOD_PCS_END, TAIL + 24);
    put(COMPILED + TAIL + 16, 16 | UINT64_C(4) << 32);
    set(COMPILED, VM_NMETHOD_METADATA, TAIL + 24);
    put(COMPILED + TAIL + 24, METHOD);
    set(COMPILED, VM_NMETHOD_SCOPES, (vm.version < 25 ? COMPILED : 0) + TAIL + 32);
    put(COMPILED + TAIL + 33, 0x020101020100 + (vm.version >= 21 ? 0x010101010101 : 0));
}

static void lay_out_thread(void)
{
    uint64_t fp = STACK + 128, entry_fp = STACK + 256;
    set(0, VM_THREADS, THREAD);
    set(THREAD, VM_THREADS_LENGTH, 1);
    set(THREAD, VM_THREADS_DATA, STATICS + 8 * VM_THREADS);
    set(THREAD, VM_THREAD_STACK_BASE, CODE);
    set(THREAD, VM_THREAD_STACK_SIZE, CODE - STACK);
    set(THREAD, VM_THREAD_MONITOR, THREAD);
    set(THREAD, VM_MONITOR_OWNER, 1);
    put(STACK + 16, fp);
    put(STACK + 24, INTERPRETER + TAIL + 80);
    put(fp - 64, METHOD + vm.facts[VM_BODY_SIZE]);
    put(fp - 24, METHOD);
    put(fp - 8, fp + 16);
    put(fp, entry_fp);
    put(fp + 8, CALL_STUB);
}

/* Returns how many Java frames there are. */
static size_t read_frames(void)
{
    struct fake_target fake = fake_target_over(memory, sizeof memory);
    fake.target.cache_limit = 2 * sizeof memory;
    struct unwind_cursor cursor = {.kind = SITE_PC};
    registers_set(&cursor.registers, arch.pc, COMPILED + TAIL + 80);
    registers_set(&cursor.registers, arch.sp, STACK);
    struct thread thread = {.tid = 1, .registers = cursor.registers};
    struct report_thread reported = {.tid = 1}, *reported_list = &reported;
    struct report report = {.threads = &reported_list, .thread_count = 1};
    struct snapshot snapshot = {&report.notes, .memory_left = 1 << 20, .threads = {&thread, 1},
                                .deadline = deadline_after(monotonic_ns(), 60000)};
    struct snapshot_thread selected = {&thread, .stack = machine_stack_begin(&snapshot.frames)};
    machine_stack_push(&selected.stack, &cursor, true);
    snapshot.selected = &selected;
    process_init(&snapshot.process, &fake.target);
    vm.memory = snapshot.process.memory;
    struct script_stack scripts = {0};
    struct inspection inspection = {&snapshot, &snapshot.process, .report = &report,
                                    .scripts = &scripts};

    hotspot_read_threads(&(struct script_reading){&inspection, .language = SCRIPT_JAVA}, &vm);
    for (size_t i = 0; i < scripts.count; i++) {
        REQUIRE(scripts.frames[i].function && scripts.frames[i].machine == 0);
        fuzz_touch(scripts.frames[i].function);
        fuzz_touch(scripts.frames[i].file);
    }
    fuzz_touch(reported.script_name);
    free(scripts.frames);
    frame_store_deinit(&snapshot.frames);
    process_deinit(&snapshot.process);
    report.threads = NULL;
    report.thread_count = 0;
    report_deinit(&report);
    return scripts.count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const int versions[] = {11, 17, 21, 25};
    memset(memory, 0, sizeof memory);
    set_facts(versions[size ? data[0] % COUNT_OF(versions) : 0]);
    lay_out_method();
    lay_out_code();
    lay_out_thread();
    for (size_t at = 1; at + 4 <= size; at += 4) {
        size_t offset = (data[at] | (size_t)data[at + 1] << 8) % (sizeof memory - 1);
        memcpy(memory + offset, data + at + 2, 2);
    }
    size_t count = read_frames();
    REQUIRE(size > 4 || count == 3);
    return 0;
}
