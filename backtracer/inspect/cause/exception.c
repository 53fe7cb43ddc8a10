/*
 * The C++ exception that a thread is handling, read from the runtime's own records: libstdc++'s or
 * libc++abi's. No code runs in the target.
 */
#include "backtracer/arch/arch.h"
#include "backtracer/inspect/cause/evidence.h"
#include "backtracer/target/memory/rtti.h"
#include "backtracer/target/memory/tls.h"

enum {
    WORD = sizeof(uint64_t),
    WHAT_MAX = 4096,
    WHAT_SLOT = 2, /* in std::exception's vtable, after the two destructors */
    /* In both runtimes, counting back from the thrown object. */
    TYPE_BEFORE_OBJECT = 112,
    CLASS_BEFORE_OBJECT = 32,
    BLOCK_START_SCAN = 256,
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

/* The thrown object, if `header` is an exception's. */
static uint64_t object_of(struct process *process, uint64_t header)
{
    const struct mapping *mapping = memory_map_find(&process->map, header);
    if (!header || header % WORD ||
        (process->map.count && (!mapping || !mapping->writable || mapping->shared)))
        return 0;
    for (const struct runtime *runtime = runtimes; runtime < runtimes + COUNT_OF(runtimes);
         runtime++) {
        uint64_t object = header + runtime->header_size;
        uint64_t found;
        if (!page_cache_read_word(process->memory, object - CLASS_BEFORE_OBJECT, &found))
            return 0;
        if (found == runtime->exception_class)
            return object;
        if (found == runtime->exception_class + 1 &&
            page_cache_read_word(process->memory, header + runtime->primary_offset, &object))
            return object;
    }
    return 0;
}

static uint64_t scan_block(struct process *process, uint64_t start, uint64_t size)
{
    uint64_t word;
    for (uint64_t at = roundup(start, WORD);
         at < start + size && page_cache_read_word(process->memory, at, &word); at += WORD) {
        uint64_t object = object_of(process, word);
        if (object)
            return object;
    }
    return 0;
}

/*
 * The runtime keeps the exception in a thread-local variable that has no symbol. A stack is full
 * of pointers to exceptions that are long gone, but thread-local storage has only this one.
 */
static uint64_t find_thrown_object(struct process *process, uint64_t thread_pointer)
{
    uint64_t blocks[TLS_MODULES_MAX];
    size_t count = tls_blocks(process->memory, thread_pointer, blocks);
    for (size_t i = 0; i < count; i++) {
        uint64_t object = scan_block(process, blocks[i], BLOCK_START_SCAN);
        if (object)
            return object;
    }
    /* The program's own block can be large, and holds the runtime's if that was linked in. */
    struct span span = tls_static_span(process->memory, thread_pointer);
    return scan_block(process, span.address, span.size);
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

void exception_read(struct process *process, uint64_t thread_pointer, struct report *report)
{
    struct page_cache *memory = process->memory;
    struct report_exception *exception = &report->exception;
    uint64_t object = find_thrown_object(process, thread_pointer);
    uint64_t type;
    if (!object || !page_cache_read_word(memory, object - TYPE_BEFORE_OBJECT, &type))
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
