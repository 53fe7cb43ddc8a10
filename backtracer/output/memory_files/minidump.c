/* An excerpt as a minidump, with the streams that Breakpad writes on Linux. */
#include "backtracer/output/memory_files/layout.h"

#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/arch/minidump_context.h"
#include "backtracer/base/alloc.h"
#include "backtracer/base/text/escape.h"

enum {
    SIGNATURE = 0x504d444d,
    VERSION = 0xa793,
    PLATFORM_LINUX = 0x8201,
    BUILD_ID_SIGNATURE = 0x4270454c,
    HAS_PROCESS_ID = 1,
    RED_ZONE = 128,
    STREAM_COUNT = 9,
};

enum stream_type {
    STREAM_THREADS = 3,
    STREAM_MODULES = 4,
    STREAM_MEMORY = 5,
    STREAM_EXCEPTION = 6,
    STREAM_SYSTEM = 7,
    STREAM_MISCELLANY = 15,
    STREAM_THREAD_NAMES = 24,
    STREAM_AUXILIARY_VECTOR = 0x47670008,
    STREAM_MAP = 0x47670009,
};

#pragma pack(push, 4)
struct location {
    uint32_t size, offset;
};

struct header {
    uint32_t signature, version, stream_count, streams_offset, checksum, time;
    uint64_t flags;
    struct stream {
        uint32_t type;
        struct location location;
    } streams[STREAM_COUNT];
};

struct memory_entry {
    uint64_t address;
    struct location bytes;
};

struct thread_entry {
    uint32_t tid, unused[5];
    struct memory_entry stack;
    struct location context;
};

struct name_entry {
    uint32_t tid;
    uint64_t name;
};

struct module_entry {
    uint64_t start;
    uint32_t size, checksum, time, name, version[13];
    struct location build_id;
    uint32_t unused[6];
};

struct exception {
    uint32_t tid, padding, signal, code;
    uint64_t nested, address, unused[16];
    struct location context;
};

struct system {
    uint16_t processor, unused[3];
    uint32_t version[3], platform, description, cpu[7];
};
#pragma pack(pop)

struct dump {
    const struct excerpt *excerpt;
    struct buffer *head;
    struct header header;
    struct buffer list; /* the entries of the stream that is being made */
};

static struct location put(struct dump *dump, const void *bytes, size_t size)
{
    layout_align(dump->head, sizeof(uint64_t));
    struct location location = {(uint32_t)size, (uint32_t)dump->head->length};
    buffer_append(dump->head, bytes, size);
    return location;
}

/* Of valid UTF-8. The C library would need a locale for it. */
static uint32_t take_code_point(const char **text)
{
    uint32_t point = (uint8_t) * (*text)++;
    int rest = (point >= 0xc0) + (point >= 0xe0) + (point >= 0xf0);
    for (point &= rest ? 0x3f >> rest : 0x7f; rest-- && **text; (*text)++)
        point = point << 6 | (**text & 0x3f);
    return point;
}

/* In UTF-16, after its size. */
static uint32_t put_string(struct dump *dump, const char *bytes)
{
    AUTO_BUFFER struct buffer valid = {0};
    escape_for_json(&valid, bytes);
    const char *text = buffer_text(&valid);
    AUTO_FREE uint16_t *units = alloc_zeroed(strlen(text) + 1, sizeof *units);
    size_t count = 0;
    while (*text) {
        uint32_t point = take_code_point(&text);
        if (point > UINT16_MAX) {
            units[count++] = (uint16_t)(0xd800 + ((point - 0x10000) >> 10));
            point = 0xdc00 + (point & 0x3ff);
        }
        units[count++] = (uint16_t)point;
    }
    uint32_t size = (uint32_t)(count * sizeof *units);
    uint32_t offset = put(dump, &size, sizeof size).offset;
    buffer_append(dump->head, units, size + sizeof *units);
    return offset;
}

static void put_stream(struct dump *dump, enum stream_type type, const void *bytes, size_t size)
{
    dump->header.streams[dump->header.stream_count++] =
        (struct stream){type, put(dump, bytes, size)};
}

static void put_list(struct dump *dump, enum stream_type type, size_t entry_size)
{
    uint32_t count = (uint32_t)(dump->list.length / entry_size);
    put_stream(dump, type, &count, sizeof count);
    buffer_append(dump->head, buffer_text(&dump->list), dump->list.length);
    dump->header.streams[dump->header.stream_count - 1].location.size += dump->list.length;
    buffer_truncate(&dump->list, 0);
}

static void list_module(struct dump *dump, const struct image *image)
{
    struct module_entry entry = {
        .start = image->start,
        .size = (uint32_t)MIN(roundup(image->end - image->start, CACHE_PAGE_SIZE), UINT32_MAX),
        .name = put_string(dump, image->path),
    };
    if (image->build_id_size) {
        entry.build_id = put(dump, &(uint32_t){BUILD_ID_SIGNATURE}, sizeof(uint32_t));
        buffer_append(dump->head, image->build_id, image->build_id_size);
        entry.build_id.size += image->build_id_size;
    }
    buffer_append(&dump->list, &entry, sizeof entry);
}

/* Readers take the first for the program. */
static void put_modules(struct dump *dump)
{
    const struct process *process = &dump->excerpt->snapshot->process;
    for (int is_program = true; is_program >= false; is_program--) {
        for (size_t i = 0; i < process->image_count; i++) {
            if (process->images[i]->is_program == is_program && !process->images[i]->original)
                list_module(dump, process->images[i]);
        }
    }
    put_list(dump, STREAM_MODULES, sizeof(struct module_entry));
}

static void put_thread_names(struct dump *dump)
{
    for (size_t i = 0; i < dump->excerpt->thread_count; i++) {
        const struct thread *thread = dump->excerpt->threads[i].thread;
        struct name_entry entry = {(uint32_t)thread->tid, put_string(dump, thread->name)};
        buffer_append(&dump->list, &entry, sizeof entry);
    }
    put_list(dump, STREAM_THREAD_NAMES, sizeof(struct name_entry));
}

static void put_process(struct dump *dump)
{
    const struct excerpt *excerpt = dump->excerpt;
    struct system system = {minidump_processor, .platform = PLATFORM_LINUX,
                            .description = put_string(dump, "Linux")};
    put_stream(dump, STREAM_SYSTEM, &system, sizeof system);
    const uint32_t miscellany[6] = {sizeof miscellany, HAS_PROCESS_ID,
                                    (uint32_t)excerpt->snapshot->process.target->pid};
    put_stream(dump, STREAM_MISCELLANY, miscellany, sizeof miscellany);
    const struct buffer *vector = &excerpt->facts.auxiliary_vector;
    put_stream(dump, STREAM_AUXILIARY_VECTOR, buffer_text(vector), vector->length);
    AUTO_BUFFER struct buffer map = {0};
    excerpt_print_map(excerpt, &map);
    put_stream(dump, STREAM_MAP, map.bytes, map.length);
}

static void put_exception(struct dump *dump, struct location context)
{
    const struct signal_info *signal = &dump->excerpt->snapshot->signal;
    struct exception exception = {
        .tid = (uint32_t)dump->excerpt->threads->thread->tid,
        .signal = (uint32_t)signal->number,
        .code = (uint32_t)signal->code,
        .address = signal->address,
        .context = context,
    };
    put_stream(dump, STREAM_EXCEPTION, &exception, sizeof exception);
}

/* After an overflow, sp lies below what could be copied. */
static struct memory_entry stack_of(const struct excerpt *excerpt, uint64_t sp,
                                    const uint64_t *offsets)
{
    size_t index = excerpt_search(excerpt, sp);
    if (index == excerpt->piece_count || !excerpt->pieces[index].bytes)
        return (struct memory_entry){sp};
    struct span span = excerpt->pieces[index].span;
    uint64_t skipped = less_or_zero(sp, span.address + RED_ZONE);
    return (struct memory_entry){
        span.address + skipped,
        {(uint32_t)(span.size - skipped), (uint32_t)(offsets[index] + skipped)}};
}

/* These two lists end the head, and their sizes say where the memory will lie. */
static void put_threads_and_memory(struct dump *dump, const struct location *contexts,
                                   uint64_t *offsets)
{
    const struct excerpt *excerpt = dump->excerpt;
    uint64_t offset = dump->head->length + 4 * sizeof(uint64_t) +
                      excerpt->thread_count * sizeof(struct thread_entry) +
                      excerpt->piece_count * sizeof(struct memory_entry);
    for (size_t i = 0; i < excerpt->piece_count; i++) {
        struct span span = excerpt->pieces[i].span;
        offsets[i] = offset;
        if (!excerpt->pieces[i].bytes)
            continue;
        struct memory_entry entry = {span.address, {(uint32_t)span.size, (uint32_t)offset}};
        buffer_append(&dump->list, &entry, sizeof entry);
        offset += span.size;
    }
    put_list(dump, STREAM_MEMORY, sizeof(struct memory_entry));
    for (size_t i = 0; i < excerpt->thread_count; i++) {
        const struct excerpt_thread *listed = &excerpt->threads[i];
        struct thread_entry entry = {
            .tid = (uint32_t)listed->thread->tid,
            .stack = stack_of(excerpt, listed->registers.values[arch.sp], offsets),
            .context = contexts[i],
        };
        buffer_append(&dump->list, &entry, sizeof entry);
    }
    put_list(dump, STREAM_THREADS, sizeof(struct thread_entry));
}

/* The format cannot say which bits of a return address are its signature, so it gets none. */
static uint64_t unsigned_word(const struct excerpt *excerpt, uint64_t word)
{
    struct process *process = &excerpt->snapshot->process;
    uint64_t address = arch.strip_signature(word);
    return address != word && process_is_executable(process, address) &&
                   arch.follows_call(process->memory, address)
               ? address
               : word;
}

static void strip_stack(const struct excerpt *excerpt, const struct piece *piece)
{
    uint64_t word;
    for (size_t at = -piece->span.address % sizeof word; at + sizeof word <= piece->span.size;
         at += sizeof word) {
        memcpy(&word, piece->bytes + at, sizeof word);
        word = unsigned_word(excerpt, word);
        memcpy(piece->bytes + at, &word, sizeof word);
    }
}

static void strip_stacks(const struct excerpt *excerpt)
{
    for (size_t i = 0; i < excerpt->piece_count; i++) {
        const struct piece *piece = &excerpt->pieces[i];
        if (piece->bytes && !piece->mapping->inode)
            strip_stack(excerpt, piece);
    }
}

static struct location put_context(struct dump *dump, const struct excerpt_thread *listed)
{
    struct registers registers = listed->registers;
    for (size_t i = 0; i < REGISTER_COUNT; i++) {
        if (i != (size_t)arch.pc)
            registers.values[i] = unsigned_word(dump->excerpt, registers.values[i]);
    }
    struct location location = put(dump, "", 0);
    minidump_context_add(dump->head, &registers, listed->vectors);
    location.size = (uint32_t)dump->head->length - location.offset;
    return location;
}

void minidump_lay_out(const struct excerpt *excerpt, struct buffer *head, uint64_t *offsets)
{
    int64_t time = excerpt->snapshot->process.target->event.realtime_ns / NS_PER_SECOND;
    struct dump dump = {
        excerpt, head,
        .header = {SIGNATURE, VERSION, 0, offsetof(struct header, streams), 0, (uint32_t)time}};
    put(&dump, &dump.header, sizeof dump.header);
    AUTO_FREE struct location *contexts = alloc_zeroed(excerpt->thread_count, sizeof *contexts);
    for (size_t i = 0; i < excerpt->thread_count; i++)
        contexts[i] = put_context(&dump, &excerpt->threads[i]);
    strip_stacks(excerpt);
    put_process(&dump);
    put_exception(&dump, contexts[0]);
    put_modules(&dump);
    put_thread_names(&dump);
    put_threads_and_memory(&dump, contexts, offsets);
    memcpy(head->bytes, &dump.header, sizeof dump.header);
    buffer_deinit(&dump.list);
}
