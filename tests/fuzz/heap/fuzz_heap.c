/* The input is the memory of a small process that uses glibc's malloc, as heap_seeds.py lays it
 * out. */
#include "backtracer/arch/arch.h"
#include "backtracer/inspect/heap/heap.h"
#include "backtracer/output/dot/dot.h"
#include "backtracer/output/text/heap.h"
#include "backtracer/report/heap_summary.h"
#include "backtracer/report/json/document.h"
#include "protocol/option_parser.h"
#include "tests/fuzz/fake_target.h"

enum {
    WORD = sizeof(uint64_t),
    BASE = 0x4000000, /* a thread's arena must be aligned like this */
    SIZE = 0x6000,
};

static const char mappings[] = "4000000-4001000 rw-p 0000 00:00 0\n"
                               "4001000-4002000 r-xp 0000 08:01 1 /lib/libc.so.6\n"
                               "4002000-4003000 rw-p 1000 08:01 1 /lib/libc.so.6\n"
                               "4003000-4004000 rw-p 0000 00:00 0 [heap]\n"
                               "4004000-4005000 rw-p 0000 00:00 0\n"
                               "4005000-4006000 rw-p 0000 00:00 0 [stack]\n";

/* The last words of the input. */
struct inputs {
    uint64_t thread_pointer, sp, first_register, asked;
};

struct subject {
    struct fake_target fake;
    struct options options;
    struct thread thread;
    struct report report;
    struct snapshot snapshot;
    struct inspection inspection;
};

static void read_at_base(void *target, struct memory_read *reads, size_t count)
{
    for (struct memory_read *read = reads; read < reads + count; read++) {
        read->address -= BASE - FAKE_BASE;
        fake_read(target, read, 1);
        read->address += BASE - FAKE_BASE;
    }
}

/* One thread, and the mappings above. */
static void set_up(struct subject *it, const uint8_t *data, const struct inputs *inputs)
{
    static const struct target_ops ops = {
        .read = read_at_base, .read_map = fake_read_map, .open = fake_open};
    *it = (struct subject){fake_target_over(data, SIZE)};
    it->fake.target.ops = &ops;
    it->fake.target.cache_limit = SIZE;
    options_init(&it->options);
    it->thread = (struct thread){.tid = 1, .thread_pointer = inputs->thread_pointer};
    it->thread.registers.values[arch.shown_registers[0].number] = inputs->first_register;
    it->thread.registers.values[arch.sp] = inputs->sp;
    it->snapshot = (struct snapshot){&it->report.notes, &it->options, .threads = {&it->thread, 1}};
    it->inspection =
        (struct inspection){&it->snapshot, &it->snapshot.process, &it->options, &it->report};
    process_init(&it->snapshot.process, &it->fake.target);
    AUTO_FREE char *text = alloc_string(mappings);
    memory_map_parse(&it->snapshot.process.map, text);
}

static void check_graph(const struct heap *heap)
{
    for (uint32_t i = 0; i < heap->object_count; i++) {
        REQUIRE(heap_find(heap, heap->objects[i].address) == i);
        REQUIRE(heap_find(heap, heap->objects[i].address + heap_size_of(heap, i) - 1) == i);
    }
    for (size_t node = 0; node < heap_node_count(heap); node++)
        REQUIRE(heap->first_edge[node] <= heap->first_edge[node + 1]);
    REQUIRE(heap->first_edge[heap_node_count(heap)] == heap->edge_count);
}

static void write_json(struct buffer *into, const struct report *report, struct heap *heap)
{
    CLEANUP(json_writer_deinit) struct json_writer json;
    json_writer_init(&json, into);
    json_open_object(&json, NULL);
    struct view view = {report, .write_heap_graph = graph_json_write, .heap = heap};
    describe_heap(&(struct document){(struct report *)report, &view}, &(struct fields){&json});
    json_close_object(&json);
}

static void check_summary(const struct subject *it, struct heap *heap)
{
    const struct heap_summary *summary = it->report.heap_summary;
    REQUIRE(summary->totals.objects == (int64_t)heap->object_count);
    for (size_t i = 0; i < summary->retainers.count; i++)
        REQUIRE(summary->retainers.all[i].bytes <= summary->totals.bytes);

    struct view view = view_for(&it->report, &it->options, FORMAT_TEXT, -1);
    AUTO_BUFFER struct buffer shown = {0};
    text_heap_add(&shown, &view);
    dot_render(&view, &shown);

    AUTO_BUFFER struct buffer first = {0};
    AUTO_BUFFER struct buffer second = {0};
    write_json(&first, &it->report, heap);
    AUTO_JSON struct json *tree = json_tree_parse(first.bytes);
    CLEANUP(report_deinit) struct report read_back = {0};
    describe_heap(&(struct document){&read_back}, &(struct fields){NULL, tree, &read_back.arena});
    write_json(&second, &read_back, heap);
    REQUIRE(strcmp(first.bytes, second.bytes) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size != SIZE)
        return 0;
    struct inputs inputs;
    memcpy(&inputs, data + size - sizeof inputs, sizeof inputs);
    struct subject it;
    set_up(&it, data, &inputs);
    struct heap heap = {
        &it.inspection, DEADLINE_NEVER, UINT64_MAX, {{"r0", inputs.first_register}}, 1};
    if (heap_read(&heap)) {
        check_graph(&heap);
        heap_summarise(&heap, heap_find(&heap, inputs.asked), &it.report);
        check_summary(&it, &heap);
    }
    heap_deinit(&heap);
    process_deinit(&it.snapshot.process);
    report_deinit(&it.report);
    return 0;
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

/* Overwrites one word, as a stray store does. Inserting a byte would only move every structure. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    if (size != SIZE)
        return LLVMFuzzerMutate(data, size, max_size);
    uint64_t word = 0;
    size_t at = 0;
    /* Most words are unused zeros. */
    for (int tries = rand_r(&seed) % 64; tries >= 0 && !word; tries--) {
        at = rand_r(&seed) % (SIZE / WORD) * (size_t)WORD;
        memcpy(&word, data + at, WORD);
    }
    uint64_t pointer = BASE + rand_r(&seed) % (SIZE / WORD) * (uint64_t)WORD;
    uint64_t choices[] = {pointer,
                          pointer ^ ((BASE + at) >> 12),
                          -pointer,
                          rand_r(&seed) % 256,
                          word + 16,
                          word - 16,
                          word ^ (UINT64_C(1) << rand_r(&seed) % 64)};
    size_t choice = rand_r(&seed) % (COUNT_OF(choices) + 2);
    if (choice < COUNT_OF(choices))
        memcpy(data + at, &choices[choice], WORD);
    else
        LLVMFuzzerMutate(data + at, WORD, WORD);
    return size;
}
