/* A small tracked process is laid out here, and the input is a list of stray stores into it. */
#include "backtracer/inspect/heap/edges.h"
#include "backtracer/inspect/heap/graph/reader.h"
#include "backtracer/inspect/heap/recorded/recorded.h"
#include "backtracer/inspect/heap/roots.h"
#include "backtracer/target/allocations/live_blocks.h"
#include "backtracer/target/allocations/recent_frees.h"
#include "protocol/allocations.h"
#include "protocol/option_parser.h"
#include "tests/fuzz/fake_target.h"

enum {
    WORD = sizeof(uint64_t),
    PAGE = CACHE_PAGE_SIZE,
    BLOCKS = 6,
    TABLE_ORDER = 3,
    TARGETS_MAX = 512,
};

/* One image is both the recorder and the allocator. */
static struct memory {
    _Alignas(PAGE) Elf64_Ehdr elf;
    Elf64_Phdr segments[2];
    Elf64_Dyn dynamic[4];
    uint32_t hash[2];
    Elf64_Sym symbol;
    char name[sizeof WIRE_ALLOCATIONS_SYMBOL];
    uint64_t musl_context[8];

    _Alignas(PAGE) uint64_t blocks[PAGE / WORD];
    uint64_t musl_area[PAGE / WORD];
    uint64_t table[1 << TABLE_ORDER];
    uint64_t stack_page[2], stack[sizeof(struct wire_stack) / WORD + 2];
    uint64_t ranges[1];
    struct wire_allocations header;
    struct wire_zone zone;
    struct wire_free_ring rings[WIRE_FREE_RINGS];
} memory;

#define AT(member) (FAKE_BASE + offsetof(struct memory, member))

static void lay_out_image(void)
{
    memory.elf = (Elf64_Ehdr){{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, 1},
                              ET_DYN,
                              .e_phoff = sizeof memory.elf,
                              .e_phentsize = sizeof *memory.segments,
                              .e_phnum = COUNT_OF(memory.segments)};
    memory.segments[0] = (Elf64_Phdr){PT_LOAD, PF_R | PF_W | PF_X, .p_filesz = PAGE, PAGE, PAGE};
    memory.segments[1] = (Elf64_Phdr){PT_DYNAMIC, .p_vaddr = AT(dynamic) - FAKE_BASE,
                                      .p_filesz = sizeof memory.dynamic, sizeof memory.dynamic};
    memory.dynamic[0] = (Elf64_Dyn){DT_HASH, {AT(hash)}};
    memory.dynamic[1] = (Elf64_Dyn){DT_SYMTAB, {AT(symbol)}};
    memory.dynamic[2] = (Elf64_Dyn){DT_STRTAB, {AT(name)}};
    memory.hash[1] = 1;
    memory.symbol = (Elf64_Sym){.st_shndx = 1, .st_value = AT(header) - FAKE_BASE};
    memcpy(memory.name, WIRE_ALLOCATIONS_SYMBOL, sizeof memory.name);
}

/* A group of slots of 32 bytes, each with a block that points to the next. */
static void lay_out_blocks(void)
{
    for (uint64_t i = 0; i < BLOCKS; i++) {
        uint64_t address = AT(blocks) + 16 + 32 * i;
        memory.blocks[2 + 4 * i] = address + 32;
        memory.table[BLOCKS - i] = WIRE_BLOCK_USED | (uint16_t)address |
                                   5 * i << WIRE_BLOCK_SIZE_SHIFT |
                                   UINT64_C(1) << WIRE_BLOCK_STACK_SHIFT;
    }
    memory.musl_context[0] = memory.musl_area[0] = 77;
    memory.musl_context[7] = AT(musl_area);
    memory.musl_area[2] = 101;
    memory.musl_area[5] = AT(blocks);
    memory.musl_area[7] = BLOCKS | 1 << 6;
}

static void lay_out_records(void)
{
    memory.zone.regions[FAKE_BASE >> WIRE_REGION_BITS] =
        (struct wire_region){AT(table) | TABLE_ORDER, 1};
    memory.stack_page[1] = AT(stack);
    memcpy(memory.stack, &(struct wire_stack){.frame_count = 2, .unloaded = 2, .number = 1},
           sizeof(struct wire_stack));
    memory.ranges[0] = wire_range_of(AT(blocks), AT(blocks) + PAGE);
    memory.rings[0].count = 1;
    memory.rings[0].frees[0] = (struct wire_free){AT(blocks) + 1024, 24, 1, 1, 1};
    memory.header = (struct wire_allocations){
        WIRE_ALLOCATIONS_MAGIC,
        WIRE_ALLOCATIONS_VERSION,
        WIRE_RECORDER_RECORDING,
        FAKE_BASE,
        AT(zone),
        AT(rings),
        .stack_count = 1,
        .allocator_range_count = 1,
        .allocator_ranges = AT(ranges),
        .stack_pages = {AT(stack_page)},
        .mappings = {{AT(table), sizeof memory - offsetof(struct memory, table)}}};
}

struct store {
    uint16_t target;
    uint8_t next, way; /* the word after the target is hit now and then too */
    uint32_t value;
};

static void apply(uint64_t *word, const struct store *store)
{
    uint64_t choices[] = {store->value,
                          FAKE_BASE + store->value % sizeof memory,
                          -(uint64_t)store->value,
                          *word + (uint64_t)(int8_t)store->value,
                          *word ^ UINT64_C(1) << store->value % 64,
                          *word ^ (uint64_t)store->value << 16,
                          AT(zone),
                          AT(musl_area)};
    *word = choices[store->way % COUNT_OF(choices)];
}

/* Only words that are in use are worth hitting. */
static void damage(const uint8_t *data, size_t size)
{
    static uint64_t *targets[TARGETS_MAX];
    static size_t count;
    uint64_t *words = (uint64_t *)&memory;
    for (size_t i = 0, is_first = !count; is_first && i < sizeof memory / WORD; i++) {
        if (words[i] || words + i == &memory.zone.next)
            targets[count++] = words + i;
    }
    struct store store;
    for (size_t at = 0; at + sizeof store <= size; at += sizeof store) {
        memcpy(&store, data + at, sizeof store);
        apply(targets[store.target % count] + (store.next % 4 == 0), &store);
    }
}

static void check_objects(const struct heap *heap)
{
    for (uint32_t i = 0; i < heap->object_count; i++) {
        REQUIRE(heap_find(heap, heap->objects[i].address) == i);
        REQUIRE(heap_find(heap, heap->objects[i].address + heap_size_of(heap, i) - 1) == i);
        REQUIRE(recorded_size_of(heap, i) <= heap_size_of(heap, i));
        REQUIRE(recorded_stack_of(heap, i) < heap->recorded->stack_count);
        REQUIRE(heap->recorded->stacks[recorded_stack_of(heap, i)].count <= WIRE_STACK_FRAMES);
    }
    for (size_t i = 0; i < heap->edge_count; i++)
        REQUIRE(heap_edge_offset(heap, i) < heap_size_of(heap, heap->edges[i].to));
}

static void read_heap(struct inspection *inspection, const struct image *image, bool is_intact)
{
    CLEANUP(heap_deinit) struct heap heap = {inspection, DEADLINE_NEVER, UINT64_MAX};
    heap.reader = heap_reader_create(inspection->process->target);
    if (recorded_walk(&heap, image)) {
        edges_scan_objects(&heap);
        roots_scan(&heap);
        check_objects(&heap);
    }
    REQUIRE(!is_intact || (heap.object_count >= BLOCKS && !heap.is_partial));
}

static void read_frees(struct process *process, const struct image *image, bool is_intact)
{
    CLEANUP(recording_deinit) struct recording recording;
    recording_init(&recording, process, image);
    uint64_t address = AT(blocks) + 1030;
    struct recent_free freed;
    bool is_freed = recording.state == RECORDING_ON &&
                    recent_frees_find(&recording, address, &freed) &&
                    !live_blocks_may_hold(&recording, address);
    REQUIRE(is_freed ? freed.block.address <= address : !is_intact);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    memset(&memory, 0, offsetof(struct memory, rings[1]));
    lay_out_image();
    lay_out_blocks();
    lay_out_records();
    damage(data, size);

    struct fake_target fake = fake_target_over((const uint8_t *)&memory, sizeof memory);
    fake.target.program_headers = 0;
    fake.target.cache_limit = (size_t)16 * PAGE;
    struct options options;
    options_init(&options);
    CLEANUP(report_deinit) struct report report = {0};
    struct snapshot snapshot = {&report.notes, &options};
    struct process *process = &snapshot.process;
    process_init(process, &fake.target);
    AUTO_FREE char *map =
        alloc_format("10000-11000 rwxp 0 08:01 1 /lib/%s\n"
                     "11000-%zx rw-p 0 00:00 0\n",
                     size % 2 ? "libc.so" : "libjemalloc.so", FAKE_BASE + sizeof memory);
    memory_map_parse(&process->map, map);
    const struct image *image = process_image_at(process, FAKE_BASE);
    bool is_intact = size < sizeof(struct store);
    REQUIRE(image || !is_intact);
    if (image) {
        read_heap(&(struct inspection){&snapshot, process, &options, &report}, image, is_intact);
        read_frees(process, image, is_intact);
    }
    process_deinit(process);
    return 0;
}
