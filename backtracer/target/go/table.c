#include "backtracer/target/go/table.h"

#include <string.h>

enum {
    DATA_SEARCHED_MAX = 64 << 20,
    PAGES_PER_PREFETCH = 8,
    VALUE_STEPS_MAX = 1 << 20,
    VARINT_SIZE_MAX = 5,
    FLAG_TOP_FRAME = 1,
    FLAG_WRITES_SP = 2,
    VALUE_INLINE_INDEX = 2, /* among a function's tables of values */
    DATA_INLINE_TREE = 3,   /* among its data */
};

static const uint32_t magic_1_18 = 0xfffffff0, magic_1_20 = 0xfffffff1;

struct header {
    uint32_t magic;
    uint8_t zeros[2], pc_quantum, pointer_size;
    uint64_t function_count, file_count;
    uint64_t text; /* not filled in since Go 1.26 */
    uint64_t names, units, files, values, functions;
};

struct slice {
    uint64_t address, length, capacity;
};

/* The start of the runtime's moduledata, which is the same in every release. */
struct module_data {
    uint64_t header;
    struct slice names, units, files, values, functions, function_index;
    uint64_t buckets, min_pc, max_pc, text, text_end;
    uint64_t plain_data, plain_data_end, data, data_end, bss, bss_end, plain_bss, plain_bss_end;
};

/* What follows it, at a distance that depends on the release. */
struct module_sections {
    uint64_t types, types_end, rodata, function_data;
};

struct function_record {
    uint32_t entry, name, arguments, defer_return;
    uint32_t frame_sizes, files, lines, value_count, unit;
};

struct function_record_end {
    uint8_t id, flags, unused, data_count;
};

static uint32_t read_u32(const struct go_table *table, uint64_t address)
{
    uint32_t value;
    return page_cache_read(table->memory, address, &value, sizeof value) ? value : UINT32_MAX;
}

static void find_sections(struct go_table *table, const struct image *image, uint64_t module)
{
    size_t skipped_words = table->has_start_lines ? 5 : 3;
    struct module_sections found;
    bool is_sound =
        page_cache_read(table->memory,
                        module + sizeof(struct module_data) + skipped_words * sizeof(uint64_t),
                        &found, sizeof found) &&
        image_segment_at(image, found.types) && found.types < found.types_end &&
        found.types_end <= image->end && image_segment_at(image, found.rodata) &&
        found.rodata <= found.function_data && image_segment_at(image, found.function_data);
    if (!is_sound)
        return;
    table->function_data = found.function_data;
    table->types = (struct span){found.types, found.types_end - found.types};
}

static bool read_module(struct go_table *table, struct page_cache *memory,
                        const struct image *image, uint64_t address)
{
    struct module_data module;
    struct header header;
    if (!page_cache_read(memory, address, &module, sizeof module) ||
        module.names.length != module.names.capacity || !image_segment_at(image, module.header) ||
        !page_cache_read(memory, module.header, &header, sizeof header) ||
        (header.magic != magic_1_18 && header.magic != magic_1_20) ||
        header.pointer_size != sizeof(uint64_t) || !header.pc_quantum ||
        module.names.address != module.header + header.names ||
        module.functions.address != module.header + header.functions ||
        module.function_index.length != header.function_count + 1 ||
        header.function_count > UINT32_MAX)
        return false;
    *table = (struct go_table){
        .memory = memory,
        .has_start_lines = header.magic == magic_1_20,
        .pc_quantum = header.pc_quantum,
        .text = module.text,
        .function_count = header.function_count,
        .names = module.names.address,
        .units = module.units.address,
        .files = module.files.address,
        .values = module.values.address,
        .functions = module.functions.address,
        .variables = {module.bss, less_or_zero(module.bss_end, module.bss)},
    };
    find_sections(table, image, address);
    return true;
}

/* A moduledata opens with two pointers: to the header, and to the names just after it. */
static bool search(struct go_table *table, struct page_cache *memory, const struct image *image,
                   uint64_t start, uint64_t size)
{
    uint64_t words[CACHE_PAGE_SIZE / sizeof(uint64_t)];
    uint64_t previous = 0;
    uint64_t page = start - start % CACHE_PAGE_SIZE;
    for (uint64_t done = 0; done < size + start % CACHE_PAGE_SIZE; done += CACHE_PAGE_SIZE) {
        if (done / CACHE_PAGE_SIZE % PAGES_PER_PREFETCH == 0) {
            for (size_t i = 0; i < PAGES_PER_PREFETCH; i++)
                words[i] = page + done + i * CACHE_PAGE_SIZE;
            page_cache_prefetch(memory, words, PAGES_PER_PREFETCH);
        }
        if (!page_cache_read(memory, page + done, words, sizeof words))
            return false;
        for (size_t i = 0; i < COUNT_OF(words); previous = words[i++]) {
            if (words[i] - previous - sizeof(struct header) < sizeof(struct header) &&
                read_module(table, memory, image, page + done + (i - 1) * sizeof previous))
                return true;
        }
    }
    return false;
}

bool go_table_find(struct go_table *table, struct page_cache *memory, const struct image *image)
{
    const Elf64_Phdr *relro = image_segment(image, PT_GNU_RELRO);
    uint64_t left = DATA_SEARCHED_MAX;
    for (size_t i = image->header.e_phnum; i--;) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        /* The runtime writes to it, so it is not among the megabytes that become read-only. */
        uint64_t skipped = relro && relro->p_vaddr == segment->p_vaddr ? relro->p_memsz : 0;
        uint64_t size = MIN(less_or_zero(segment->p_filesz, skipped), left);
        left -= size;
        if (size && search(table, memory, image, image->bias + segment->p_vaddr + skipped, size))
            return true;
    }
    return false;
}

static uint64_t record_end_at(const struct go_table *table, uint64_t record)
{
    return record + sizeof(struct function_record) + table->has_start_lines * sizeof(uint32_t);
}

bool go_table_function(const struct go_table *table, uint64_t pc, struct go_function *function)
{
    /* Pairs of an entry and a record, and at last the end of the code. */
    struct {
        uint32_t entry, record, end;
    } row;
    const uint64_t row_size = 2 * sizeof(uint32_t);
    uint64_t offset = pc - table->text;
    uint64_t low = 0;
    for (uint64_t high = table->function_count; low + 1 < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (read_u32(table, table->functions + middle * row_size) <= offset)
            low = middle;
        else
            high = middle;
    }
    struct function_record record;
    struct function_record_end end;
    if (!page_cache_read(table->memory, table->functions + low * row_size, &row, sizeof row) ||
        offset < row.entry || offset >= row.end)
        return false;
    uint64_t address = table->functions + row.record;
    /* Go's own linker lists C functions too, with nothing but a name. */
    if (!page_cache_read(table->memory, address, &record, sizeof record) ||
        !page_cache_read(table->memory, record_end_at(table, address), &end, sizeof end) ||
        record.entry != row.entry || !record.frame_sizes)
        return false;
    *function = (struct go_function){
        .entry = table->text + row.entry,
        .end = table->text + row.end,
        .record = address,
        .name = record.name,
        .frame_sizes = record.frame_sizes,
        .files = record.files,
        .lines = record.lines,
        .unit = record.unit,
        .data_count = end.data_count,
        .value_count = record.value_count,
        .is_outermost = end.flags & FLAG_TOP_FRAME,
        .writes_sp = end.flags & FLAG_WRITES_SP,
    };
    return true;
}

/* 0, which ends a table of values, if it cannot be read. */
static uint32_t read_varint(const struct go_table *table, uint64_t *at)
{
    uint32_t value = 0;
    uint8_t byte;
    for (int i = 0; i < VARINT_SIZE_MAX && page_cache_read(table->memory, (*at)++, &byte, 1); i++) {
        value |= (uint32_t)(byte & 0x7f) << 7 * i;
        if (!(byte & 0x80))
            return value;
    }
    return 0;
}

/* A table of values is pairs of a change of the value and how much code it holds for. -1 if none.
 */
static int32_t value_at(const struct go_table *table, const struct go_function *function,
                        uint32_t offset, uint64_t pc)
{
    uint64_t at = table->values + offset;
    uint64_t reached = function->entry;
    uint32_t value = UINT32_MAX;
    for (int step = 0; offset && step < VALUE_STEPS_MAX; step++) {
        uint32_t change = read_varint(table, &at);
        if (!change && step)
            break;
        value += -(change & 1) ^ change >> 1;
        reached += read_varint(table, &at) * table->pc_quantum;
        if (pc < reached)
            return (int32_t)value;
    }
    return -1;
}

int64_t go_table_frame_size(const struct go_table *table, const struct go_function *function,
                            uint64_t pc)
{
    return value_at(table, function, function->frame_sizes, pc);
}

static void read_text(const struct go_table *table, uint64_t address, char *text, size_t capacity)
{
    if (!page_cache_read_string(table->memory, address, text, capacity))
        *text = '\0';
}

void go_table_name(const struct go_table *table, const struct go_function *function, char *name,
                   size_t capacity)
{
    read_text(table, table->names + function->name, name, capacity);
}

static void read_position(const struct go_table *table, const struct go_function *function,
                          uint64_t pc, struct go_call *call)
{
    int32_t file = value_at(table, function, function->files, pc);
    int32_t line = value_at(table, function, function->lines, pc);
    uint32_t path = read_u32(table, table->units + ((uint64_t)function->unit + (uint32_t)file) *
                                                       sizeof(uint32_t));
    if (file < 0 || line <= 0 || path == UINT32_MAX)
        return;
    read_text(table, table->files + path, call->file, sizeof call->file);
    call->line = *call->file ? (uint32_t)line : 0;
}

/* The record is followed by the offsets of its tables of values, and then by those of its data. */
static uint32_t read_attached(const struct go_table *table, const struct go_function *function,
                              uint64_t index)
{
    return read_u32(table, record_end_at(table, function->record) +
                               sizeof(struct function_record_end) + index * sizeof(uint32_t));
}

uint64_t go_table_call(const struct go_table *table, const struct go_function *function,
                       uint64_t pc, struct go_call *call)
{
    *call->file = '\0';
    call->line = 0;
    go_table_name(table, function, call->function, sizeof call->function);
    int32_t index = -1;
    if (function->value_count > VALUE_INLINE_INDEX && function->data_count > DATA_INLINE_TREE)
        index = value_at(table, function, read_attached(table, function, VALUE_INLINE_INDEX), pc);
    if (index < 0) {
        read_position(table, function, pc, call);
        return 0;
    }

    /* Without the tree, the position would be put into the wrong function. */
    uint32_t tree =
        read_attached(table, function, (uint64_t)function->value_count + DATA_INLINE_TREE);
    uint64_t node_size = table->has_start_lines ? 16 : 20;
    uint64_t name_at = table->has_start_lines ? 4 : 12;
    struct {
        uint32_t name, caller;
    } node;
    if (!table->function_data || tree == UINT32_MAX ||
        !page_cache_read(table->memory,
                         table->function_data + tree + (uint64_t)index * node_size + name_at, &node,
                         sizeof node) ||
        node.caller >= function->end - function->entry)
        return 0;
    read_text(table, table->names + node.name, call->function, sizeof call->function);
    read_position(table, function, pc, call);
    return function->entry + node.caller;
}
