/* The input is a list of stray stores into the memory of a small, valid Ruby 3.3. */
#include "backtracer/arch/arch.h"
#include "backtracer/inspect/runtimes/ruby/pairing.h"
#include "tests/fuzz/fake_target.h"

enum {
    SIZE = 0x1000,
    FRAME_SIZE = 56,
    EC = FAKE_BASE,
    THREAD = EC + 0x40,
    STACK = EC + 0x80,
    FRAMES = STACK + 8,
    STACK_END = FRAMES + 3 * FRAME_SIZE,
    C_EP = EC + 0x160,
    EP = EC + 0x168,
    METHOD = EC + 0x170,
    DEFINITION = EC + 0x190,
    ISEQ = EC + 0x1c0,
    BODY = EC + 0x1e0,
    LINES = EC + 0x280,
    INDEX = EC + 0x2a0,
    CODE = EC + 0x320,
    LABEL = EC + 0x340,
    PLUS = EC + 0x360,
    PERCENT = EC + 0x380,
    NAMES = EC + 0x3a0,
    PART = EC + 0x3c0,
    SYMBOLS = EC + 0x3f0,
    TAG = EC + 0x420,
    USED_END = EC + 0x480,
    PART_ITEMS = USED_END,
    LINE = 7,
};

static const struct store {
    uint64_t address, value;
} valid[] = {
    {EC + RUBY_EC_STACK, STACK},
    {EC + RUBY_EC_STACK_WORDS, (STACK_END - STACK) / RUBY_WORD},
    {EC + RUBY_EC_FRAME, FRAMES},
    {EC + RUBY_EC_TAG, TAG},
    {EC + RUBY_EC_THREAD, THREAD},
    {THREAD + 48, EC},
    {TAG + RUBY_TAG_RESULT, 4},
    {FRAMES + RUBY_FRAME_EP, C_EP},
    {C_EP, RUBY_MAGIC_C_METHOD},
    {C_EP - RUBY_EP_METHOD_BELOW, METHOD},
    {METHOD, RUBY_IMEMO_METHOD},
    {METHOD + RUBY_METHOD_DEFINITION, DEFINITION},
    {DEFINITION + RUBY_DEFINITION_ID, '+'},
    {FRAMES + FRAME_SIZE + RUBY_FRAME_PC, CODE + 60 * RUBY_WORD},
    {FRAMES + FRAME_SIZE + RUBY_FRAME_ISEQ, ISEQ},
    {FRAMES + FRAME_SIZE + RUBY_FRAME_EP, EP},
    {EP, RUBY_MAGIC_METHOD | RUBY_FLAG_FINISH},
    {ISEQ, RUBY_IMEMO_ISEQ},
    {ISEQ + RUBY_ISEQ_BODY, BODY},
    {BODY, UINT64_C(100) << 32},
    {BODY + RUBY_BODY_CODE, CODE},
    {BODY + RUBY_BODY_PATH, LABEL},
    {BODY + RUBY_BODY_LABEL, LABEL},
    {BODY + 112, LINES},
    {BODY + 112 + RUBY_LINES_COUNT, 2},
    {BODY + 112 + RUBY_LINES_INDEX, INDEX},
    {LINES, LINE},
    {INDEX + 48, 1},
    {LABEL, RUBY_STRING},
    {LABEL + RUBY_LENGTH, 1},
    {LABEL + RUBY_STRING_BYTES, 'f'},
    {PLUS, RUBY_STRING},
    {PLUS + RUBY_LENGTH, 1},
    {PLUS + RUBY_STRING_BYTES, '+'},
    {PERCENT, RUBY_STRING},
    {PERCENT + RUBY_LENGTH, 1},
    {PERCENT + RUBY_STRING_BYTES, '%'},
    {NAMES, RUBY_ARRAY | RUBY_ARRAY_IS_EMBEDDED | 1 << 15},
    {NAMES + RUBY_ARRAY_EMBEDDED, PART},
    {PART, RUBY_ARRAY},
    {PART + RUBY_LENGTH, 100},
    {PART + RUBY_ARRAY_ITEMS, PART_ITEMS},
    {PART_ITEMS + '+' * 2 * RUBY_WORD, PLUS},
    {PART_ITEMS + '%' * 2 * RUBY_WORD, PERCENT},
    {SYMBOLS, 2000},
    {SYMBOLS + RUBY_SYMBOLS_NAMES, NAMES},
};

/* Four bytes each: which word, how to change it, and a number. */
static void corrupt(uint64_t *words, const uint8_t *data, size_t size)
{
    for (; size >= 4; data += 4, size -= 4) {
        uint64_t *word = &words[data[0] % ((USED_END - EC) / RUBY_WORD)];
        uint64_t number = data[2] | (uint64_t)data[3] << 8;
        uint64_t choices[] = {number, -number, FAKE_BASE + number % SIZE / RUBY_WORD * RUBY_WORD,
                              *word ^ UINT64_C(1) << number % 64,
                              valid[number % COUNT_OF(valid)].value};
        *word = choices[data[1] % COUNT_OF(choices)];
    }
}

static void push_machine_frame(struct machine_stack *stack, uint64_t sp)
{
    struct unwind_cursor cursor = {.kind = SITE_RETURN};
    registers_set(&cursor.registers, arch.pc, CODE);
    registers_set(&cursor.registers, arch.sp, sp);
    machine_stack_push(stack, &cursor, true);
}

static void read_thread(struct ruby *ruby, bool is_intact)
{
    CLEANUP(ruby_stack_deinit) struct ruby_stack stack = {0};
    CLEANUP(ruby_runs_deinit) struct ruby_runs runs = {0};
    CLEANUP(ruby_pairing_deinit) struct ruby_pairing pairing = {0};
    if (ruby_is_context(ruby, EC) && ruby_runs_on(ruby, 0, EC)) {
        ruby_stack_read(ruby, EC, &stack);
        ruby_pair(&pairing, ruby, 0, EC, &stack, &runs);
    }
    uint32_t line = 0;
    for (size_t i = 0; i < stack.count; i++) {
        const struct ruby_frame *frame = &stack.frames[i];
        fuzz_touch(frame->name);
        REQUIRE(frame->run <= stack.run_count);
        if (frame->code) {
            fuzz_touch(frame->code->path);
            line = ruby_code_line(ruby, frame->code, frame->pc - RUBY_WORD);
        }
    }
    if (is_intact)
        REQUIRE(stack.count == 2 && strcmp(stack.frames[0].name, "+") == 0 && line == LINE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint64_t words[SIZE / RUBY_WORD] = {0};
    for (size_t i = 0; i < COUNT_OF(valid); i++)
        words[(valid[i].address - FAKE_BASE) / RUBY_WORD] = valid[i].value;
    corrupt(words, data, size);

    struct fake_target fake = fake_target_over((const uint8_t *)words, SIZE);
    fake.target.cache_limit = (size_t)4 * SIZE;
    struct report report = {0};
    struct snapshot_thread selected = {0};
    struct snapshot snapshot = {&report.notes, .selected = &selected, .selected_count = 1};
    process_init(&snapshot.process, &fake.target);
    selected.stack = machine_stack_begin(&snapshot.frames);
    for (uint64_t sp = TAG - 0x100; sp < TAG + 0x200; sp += 0x100)
        push_machine_frame(&selected.stack, sp);

    struct image image = {.header.e_phnum = 1};
    image.segments[0] = (Elf64_Phdr){PT_LOAD, PF_W, .p_vaddr = SYMBOLS, .p_filesz = 0x20};
    struct inspection inspection = {&snapshot, &snapshot.process, .report = &report};
    struct script_reading reading = {&inspection, &image, SCRIPT_RUBY};
    struct ruby ruby = {&reading, snapshot.process.memory, &report.arena, ruby_layout_for("3.3.0")};
    read_thread(&ruby, size < 4);

    ruby_deinit(&ruby);
    frame_store_deinit(&snapshot.frames);
    process_deinit(&snapshot.process);
    report_deinit(&report);
    return 0;
}
