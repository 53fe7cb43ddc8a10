#include "backtracer/inspect/cause/exception.h"

#include "backtracer/arch/arch.h"
#include "backtracer/target/memory/image_exports.h"
#include "backtracer/target/memory/rtti.h"
#include "backtracer/target/memory/tls.h"

enum {
    WORD = sizeof(uint64_t),
    WHAT_MAX = 4096,
    WHAT_SLOT = 2, /* in std::exception's vtable, after the two destructors */
    /* In both runtimes, counting back from the thrown object. */
    TYPE_BEFORE_OBJECT = 112,
    HANDLER_BEFORE_OBJECT = 88,
    CATCHES_BEFORE_OBJECT = 72,
    LANDING_PAD_BEFORE_OBJECT = 48,
    CLASS_BEFORE_OBJECT = 32,
    BLOCK_START_SCAN = 256,
    KEY_BLOCK_SIZE = 1024, /* musl's whole table of pthread keys, or two of glibc's blocks */
};

/* The Itanium ABI's exception header, as each runtime lays it out. */
static const struct runtime {
    uint64_t exception_class; /* its last byte is 1 for one that rethrows another */
    uint64_t header_size;
    uint64_t primary_offset; /* of the pointer to that other's object */
} runtimes[] = {
    {0x474e5543432b2b00, 112, 0}, /* "GNUCC++" */
    {0x434c4e47432b2b00, 128, 8}, /* "CLNGC++" */
};

static bool is_private_data(const struct process *process, uint64_t address)
{
    const struct mapping *mapping = memory_map_find(&process->map, address);
    return address >= CACHE_PAGE_SIZE && address % WORD == 0 &&
           (!process->map.count || (mapping && mapping->writable && !mapping->shared));
}

/* `end` is that of the header, where the object lies unless the header rethrows another's. */
static bool read_state(struct page_cache *memory, uint64_t end, struct exception *found)
{
    int32_t catches; /* that have begun and not ended. std::terminate counts as one */
    if (!page_cache_read(memory, end - CATCHES_BEFORE_OBJECT, &catches, sizeof catches) ||
        !page_cache_read_word(memory, end - HANDLER_BEFORE_OBJECT, &found->terminate_handler) ||
        !page_cache_read_word(memory, end - LANDING_PAD_BEFORE_OBJECT, &found->landing_pad))
        return false;
    found->was_rethrown = found->object != end || catches > 1;
    return catches != 0;
}

static bool read_header(struct process *process, uint64_t header, struct exception *found)
{
    if (!is_private_data(process, header))
        return false;
    for (const struct runtime *runtime = runtimes; runtime < runtimes + COUNT_OF(runtimes);
         runtime++) {
        uint64_t end = found->object = header + runtime->header_size;
        uint64_t class;
        if (!page_cache_read_word(process->memory, end - CLASS_BEFORE_OBJECT, &class))
            return false;
        if (class == runtime->exception_class ||
            (class == runtime->exception_class + 1 &&
             page_cache_read_word(process->memory, header + runtime->primary_offset,
                                  &found->object)))
            return read_state(process->memory, end, found);
    }
    return false;
}

/* The runtime's record of a thread starts with the exception that was caught last. */
static bool read_record(struct process *process, uint64_t record, struct exception *found)
{
    uint64_t header;
    return is_private_data(process, record) &&
           page_cache_read_word(process->memory, record, &header) &&
           read_header(process, header, found);
}

typedef bool pointer_reader(struct process *process, uint64_t pointer, struct exception *found);

static bool scan(struct process *process, struct span span, pointer_reader *read,
                 struct exception *found)
{
    uint64_t word;
    for (uint64_t at = roundup(span.address, WORD);
         at < span.address + span.size && page_cache_read_word(process->memory, at, &word);
         at += WORD) {
        if (read(process, word, found))
            return true;
    }
    return false;
}

/* musl's keys, and glibc's after the first 32, are in a block of their own. */
static bool read_key_block(struct process *process, uint64_t block, struct exception *found)
{
    return is_private_data(process, block) &&
           scan(process, (struct span){block, KEY_BLOCK_SIZE}, read_record, found);
}

/* That search reads many pages, which a program in C should not pay for. */
static bool has_shared_runtime(struct process *process)
{
    for (size_t i = 0; i < process->image_count; i++) {
        if (image_exports_find(process->images[i], process->memory, "__cxa_get_globals"))
            return true;
    }
    return false;
}

/*
 * The runtime keeps its record in a thread-local variable that has no symbol, or under a pthread
 * key. A stack is full of pointers to exceptions that are long gone, but those have only this one.
 */
bool exception_find(struct process *process, uint64_t thread_pointer, struct exception *found)
{
    uint64_t blocks[TLS_MODULES_MAX];
    size_t count = tls_blocks(process->memory, thread_pointer, blocks);
    for (size_t i = 0; i < count; i++) {
        if (scan(process, (struct span){blocks[i], BLOCK_START_SCAN}, read_header, found))
            return true;
    }
    /* The program's own block can be large, and holds the runtime's if that was linked in. */
    struct span thread = tls_control_block(thread_pointer);
    return scan(process, tls_static_span(process->memory, thread_pointer), read_header, found) ||
           scan(process, thread, read_record, found) ||
           (has_shared_runtime(process) && scan(process, thread, read_key_block, found));
}

/* Most what() functions only return a field or a literal, which can be worked out from here. */
static uint64_t evaluate_what(struct page_cache *memory, uint64_t type, uint64_t object)
{
    uint64_t base;
    uint64_t vtable;
    uint64_t function;
    uint64_t message;
    if (rtti_find_base(memory, type, object, "St9exception", &base) &&
        page_cache_read_word(memory, base, &vtable) &&
        page_cache_read_word(memory, vtable + WHAT_SLOT * WORD, &function) &&
        getter_evaluate(memory, function, base, &message))
        return message;
    return 0;
}

static uint64_t find_constructor_text(struct page_cache *memory, uint64_t type, uint64_t object)
{
    uint64_t base;
    uint64_t message;
    bool holds_message = rtti_find_base(memory, type, object, "St13runtime_error", &base) ||
                         rtti_find_base(memory, type, object, "St11logic_error", &base);
    return holds_message && page_cache_read_word(memory, base + WORD, &message) ? message : 0;
}

/* A length that makes no sense is a bug, and no lack of memory. */
bool exception_is_out_of_memory(struct process *process, const struct exception *exception)
{
    struct page_cache *memory = process->memory;
    uint64_t type;
    uint64_t base;
    return page_cache_read_word(memory, exception->object - TYPE_BEFORE_OBJECT, &type) &&
           rtti_find_base(memory, type, exception->object, "St9bad_alloc", &base) &&
           !rtti_find_base(memory, type, exception->object, "St20bad_array_new_length", &base);
}

void exception_describe(struct process *process, const struct exception *thrown,
                        struct report *report)
{
    struct page_cache *memory = process->memory;
    struct report_exception *exception = &report->exception;
    uint64_t object = thrown->object;
    uint64_t type;
    if (!page_cache_read_word(memory, object - TYPE_BEFORE_OBJECT, &type))
        return;
    exception->type = rtti_type_name(memory, type, &report->arena);

    uint64_t what = evaluate_what(memory, type, object);
    uint64_t message = what ? what : find_constructor_text(memory, type, object);
    char text[WHAT_MAX];
    if (!exception->type || !message || !page_cache_read_string(memory, message, text, sizeof text))
        return;
    exception->what = arena_string(&report->arena, text);
    if (!what)
        notes_add(&report->notes, NOTE_EXCEPTION_MESSAGE,
                  "the exception's message is what its base class was given; "
                  "what() may say something else");
}
