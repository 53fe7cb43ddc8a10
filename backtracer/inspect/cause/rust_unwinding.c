/*
 * A Rust panic that unwound into a frame which must not unwind. The runtime then panics again, with
 * words of its own, and only the exception that was in flight has the message that matters.
 *
 * Nothing points to that exception any more, so it is sought in the thread's part of the heap. The
 * unwinder has written into it which frame it was bound for, and that makes it this thread's.
 */
#include <string.h>

#include "backtracer/inspect/cause/clues.h"
#include "backtracer/inspect/cause/passed_constants.h"
#include "backtracer/inspect/cause/rust.h"
#include "backtracer/target/memory/tls.h"

enum {
    WORD = sizeof(uint64_t),
    SEARCH_MAX = 64 << 20,
    HEAPS_MAX = 8,
    EXCEPTION_ALIGNMENT = 16,
    EXCEPTION_WORDS = 12, /* the unwinder's header has been padded to various sizes */
    TARGET_FRAME_WORD = 3,
    FIRST_METHOD_SLOT = 3,
    METHODS_MAX = 5,
    PAYLOAD_KINDS_MAX = 8,
};

struct search {
    const struct evidence *evidence;
    uint64_t target_frame; /* its stack pointer */
    uint64_t bytes_left;
    struct frame_words own_vtables;
};

/*
 * A String looks like a Vec<u8> that the program gave to panic_any(), and only the vtable tells
 * them apart. The runtime's handler names the vtable of each of its kinds of payload, and their
 * methods return those of what they put in the box.
 */
static void find_own_vtables(struct search *search, size_t handler)
{
    struct process *process = search->evidence->process;
    struct frame_words kinds = {0};
    passed_constants_add_addresses(process, clues_instruction(search->evidence, handler), FLOW_CALL,
                                   &kinds);
    for (size_t i = 0; i < MIN(kinds.count, PAYLOAD_KINDS_MAX); i++) {
        uint64_t method, size;
        if (!rust_read_vtable(search->evidence, kinds.at[i], &size))
            continue;
        for (uint64_t slot = FIRST_METHOD_SLOT;
             slot < FIRST_METHOD_SLOT + METHODS_MAX &&
             page_cache_read_word(process->memory, kinds.at[i] + slot * WORD, &method) &&
             process_is_executable(process, method);
             slot++)
            passed_constants_add_addresses(process, method, FLOW_END, &search->own_vtables);
    }
}

/* A literal is a constant, and so no data, whoever has boxed it. */
static const char *read_box(const struct search *search, uint64_t box, uint64_t vtable)
{
    uint64_t size;
    uint64_t words[3];
    if (!rust_read_vtable(search->evidence, vtable, &size) ||
        (size != sizeof words && size != sizeof words - WORD) ||
        !page_cache_read(search->evidence->process->memory, box, words, size))
        return NULL;
    if (size == sizeof words)
        return frame_words_contain(&search->own_vtables, vtable)
                   ? rust_read_string(search->evidence, words)
                   : NULL;
    return clues_is_constant(search->evidence, words[0])
               ? clues_text(search->evidence, words[0], words[1])
               : NULL;
}

static const char *read_exception(const struct search *search, uint64_t address)
{
    uint64_t words[EXCEPTION_WORDS];
    if (!page_cache_read(search->evidence->process->memory, address, words, sizeof words) ||
        words[TARGET_FRAME_WORD] != search->target_frame)
        return NULL;
    const char *message = NULL;
    for (size_t i = TARGET_FRAME_WORD + 1; i + 1 < EXCEPTION_WORDS && !message; i++)
        message = read_box(search, words[i], words[i + 1]);
    return message;
}

static bool read_page(struct page_cache *memory, const struct mapping *heap, uint64_t start,
                      char page[CACHE_PAGE_SIZE])
{
    if ((start - heap->start) / CACHE_PAGE_SIZE % MEMORY_BATCH_MAX == 0) {
        uint64_t ahead[MEMORY_BATCH_MAX];
        size_t count = MIN((heap->end - start) / CACHE_PAGE_SIZE, COUNT_OF(ahead));
        for (size_t i = 0; i < count; i++)
            ahead[i] = start + i * CACHE_PAGE_SIZE;
        page_cache_prefetch(memory, ahead, count);
    }
    return page_cache_read(memory, start, page, CACHE_PAGE_SIZE);
}

/* An exception's class is spelled in either direction, by the release. */
static const char *search_heap(struct search *search, const struct mapping *heap)
{
    char page[CACHE_PAGE_SIZE];
    for (uint64_t start = heap->start;
         start < heap->end && search->bytes_left &&
         read_page(search->evidence->process->memory, heap, start, page);
         start += sizeof page) {
        search->bytes_left -= sizeof page;
        for (size_t at = 0; at < sizeof page; at += EXCEPTION_ALIGNMENT) {
            bool is_exception = memcmp(page + at, "MOZ\0RUST", WORD) == 0 ||
                                memcmp(page + at, "TSUR\0ZOM", WORD) == 0;
            const char *message = is_exception ? read_exception(search, start + at) : NULL;
            if (message)
                return message;
        }
    }
    return NULL;
}

const char *rust_find_unwinding_message(const struct evidence *evidence, size_t handler)
{
    const struct frame *refusal = FIND_CALL(evidence, "core::panicking::panic_cannot_unwind",
                                            "core::panicking::panic_in_cleanup");
    uint64_t thread_pointer = evidence->inspection->snapshot->selected[0].thread->thread_pointer;
    if (!refusal || !thread_pointer)
        return NULL;
    struct process *process = evidence->process;
    struct search search = {evidence, clues_stack_pointer(evidence, refusal->index + 1),
                            SEARCH_MAX};
    find_own_vtables(&search, handler);
    /* An allocator's thread-local variables point into the heap that it serves the thread from. */
    const struct mapping *searched[HEAPS_MAX];
    size_t count = 0;
    struct span variables = tls_static_span(process->memory, thread_pointer);
    const char *message = NULL;
    uint64_t word;
    for (uint64_t at = 0; at < variables.size && !message && count < HEAPS_MAX &&
                          page_cache_read_word(process->memory, variables.address + at, &word);
         at += WORD) {
        const struct mapping *heap = memory_map_find(&process->map, word);
        bool is_new = heap && heap->writable && !heap->inode &&
                      heap != memory_map_find(&process->map, search.target_frame);
        for (size_t i = 0; i < count; i++)
            is_new &= searched[i] != heap;
        if (is_new)
            message = search_heap(&search, searched[count++] = heap);
    }
    return message;
}
