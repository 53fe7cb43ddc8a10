/*
 * Rust's panics and allocation failures.
 *
 * The frame that ran the panic hook is still there when the process aborts, and so is the record
 * that the hook was given: the payload, as a pointer and a vtable, beside a pointer to the
 * location. Their order is the compiler's choice, so each is known by its shape. That needs no
 * names, and so works in a stripped program.
 */
#include <string.h>

#include "backtracer/inspect/cause/clues.h"
#include "backtracer/inspect/cause/rust.h"

enum {
    WORD = sizeof(uint64_t),
    RECORD_REACH = 3, /* in words, from the payload to the location */
    OWNER_REACH = 3,  /* in frames, from the record to the payload that it borrows */
    LAYOUT_FRAME_WORDS = 4,
    PATH_LENGTH_MAX = 1024,
    STR_SIZE = 2 * WORD,
    STRING_SIZE = 3 * WORD,
    FORMATTER_SIZE = 4 * WORD, /* a String, and a pointer to the arguments that fill it */
};

/* Not all of std::panicking: its catch_unwind is at the base of every thread. */
static const char *const panic_functions[] = {
    "std::panicking::rust_panic_with_hook",
    "std::panicking::panic_with_hook",
    "std::panicking::rust_panic_without_hook",
    "std::panicking::resume_unwind",
    "std::panic::resume_unwind",
    "core::panicking::panic",
    "core::panicking::panic_fmt",
    "core::panicking::panic_bounds_check",
    "core::panicking::panic_nounwind_fmt",
    "__rustc::rust_panic",
    "__rustc::rust_begin_unwind",
    NULL,
};

struct panic {
    const char *place;
    const char *message; /* NULL if the payload is no text */
    size_t handler;      /* the frame that called the hook's caller */
};

static bool read_words(const struct evidence *evidence, uint64_t address, uint64_t *words,
                       size_t count)
{
    return page_cache_read(evidence->process->memory, address, words, count * WORD);
}

/* core::panic::Location, as "file:line:column". */
static const char *read_location(const struct evidence *evidence, uint64_t address)
{
    struct {
        uint64_t file, length;
        uint32_t line, column;
    } location;
    if (!process_image_at(evidence->process, address) ||
        !page_cache_read(evidence->process->memory, address, &location, sizeof location) ||
        !location.line || !location.length || location.length > PATH_LENGTH_MAX ||
        !clues_is_constant(evidence, location.file))
        return NULL;
    const char *file = clues_text(evidence, location.file, location.length);
    return file && strlen(file) == location.length &&
                   !process_is_executable(evidence->process,
                                          (uint64_t)location.column << 32 | location.line)
               ? arena_format(&evidence->report->arena, "%s:%u:%u", file, location.line,
                              location.column)
               : NULL;
}

bool rust_read_vtable(const struct evidence *evidence, uint64_t address, uint64_t *size)
{
    uint64_t words[4];
    if (!process_image_at(evidence->process, address) || !read_words(evidence, address, words, 4))
        return false;
    *size = words[1];
    return words[2] && words[2] <= CACHE_PAGE_SIZE && words[1] % words[2] == 0 &&
           process_is_executable(evidence->process, words[3]);
}

const char *rust_read_string(const struct evidence *evidence, const uint64_t words[3])
{
    /* The pointer and the capacity have changed places between releases. */
    uint64_t text = MAX(words[0], words[1]);
    uint64_t capacity = MIN(words[0], words[1]);
    uint64_t length = words[2];
    return length && length <= capacity ? clues_text(evidence, text, length) : NULL;
}

/*
 * fmt::Arguments, in the frames from `start`, or since 1.81 a reference to them there. Their
 * template comes first, or after an Option.
 */
static bool are_arguments(const struct evidence *evidence, uint64_t address, uint64_t start)
{
    uint64_t words[3];
    for (int i = 0; i < 2 && address - start < CACHE_PAGE_SIZE &&
                    read_words(evidence, address, words, COUNT_OF(words));
         i++, address = words[0]) {
        if (process_image_at(evidence->process, words[0] ? words[0] : words[2]))
            return true;
    }
    return false;
}

/*
 * panic_any() takes any of the program's values, and a Vec<u8> looks like a String. The one that
 * the runtime has formatted lies beside a pointer to the arguments, which are in a caller's frame.
 */
static const char *read_formatted(const struct evidence *evidence, size_t number, uint64_t address)
{
    uint64_t words[5];
    if (!read_words(evidence, address - WORD, words, COUNT_OF(words)) ||
        FIND_CALL(evidence, "std::panicking::begin_panic"))
        return NULL;
    bool has_arguments = false;
    for (size_t owner = number + 1; owner <= number + OWNER_REACH; owner++) {
        uint64_t start = clues_stack_pointer(evidence, owner);
        uint64_t end = clues_stack_pointer(evidence, owner + 1);
        if (address >= start && address < end)
            has_arguments =
                are_arguments(evidence, words[0], end) || are_arguments(evidence, words[4], end);
    }
    return has_arguments ? rust_read_string(evidence, words + 1) : NULL;
}

static const char *read_payload(const struct evidence *evidence, size_t number, uint64_t address,
                                uint64_t size)
{
    uint64_t str[2];
    if (size == STRING_SIZE)
        return read_formatted(evidence, number, address);
    /* Where the record has been written over, the payload's owner may still be pointed at. */
    if (size == FORMATTER_SIZE) {
        const char *text = read_formatted(evidence, number, address);
        return text ? text : read_formatted(evidence, number, address + WORD);
    }
    return size == STR_SIZE && read_words(evidence, address, str, 2) &&
                   clues_is_constant(evidence, str[0])
               ? clues_text(evidence, str[0], str[1])
               : NULL;
}

/* A record that is left from a panic which was caught does not point into a caller's frame. */
static struct panic find_in_frame(const struct evidence *evidence, size_t number)
{
    struct frame_words words = {0};
    clues_add_stack(evidence, number, &words);
    uint64_t callers = clues_stack_pointer(evidence, number + 1);
    uint64_t callers_end = clues_stack_pointer(evidence, number + 1 + OWNER_REACH);
    struct panic found = {0};
    for (size_t i = 0; i + 1 < words.count && !found.message; i++) {
        uint64_t size;
        if (words.at[i] < callers || words.at[i] >= callers_end ||
            !rust_read_vtable(evidence, words.at[i + 1], &size))
            continue;
        const char *place = NULL;
        for (size_t step = 1; step <= RECORD_REACH && !place; step++) {
            if (i + 1 + step < words.count)
                place = read_location(evidence, words.at[i + 1 + step]);
            if (!place && i >= step)
                place = read_location(evidence, words.at[i - step]);
        }
        if (place)
            found = (struct panic){place, read_payload(evidence, number, words.at[i], size),
                                   number + 1};
    }
    return found;
}

/* Arguments that are one piece of text, with no specifications and no values. */
static const char *read_literal(const struct evidence *evidence, uint64_t address)
{
    uint64_t words[6];
    return read_words(evidence, address, words, COUNT_OF(words)) && words[1] == 1 && !words[2] &&
                   !words[5]
               ? read_payload(evidence, 0, words[0], STR_SIZE)
               : NULL;
}

/* With LTO there may be no record. panic_fmt has its own, and the hook's caller has the payload. */
static struct panic find_without_record(const struct evidence *evidence, size_t number)
{
    const struct frame *origin = FIND_CALL(evidence, "core::panicking::panic_fmt");
    struct panic found = {.handler = number + 1};
    if (!origin || origin->inlined)
        return found;
    struct frame_words words = {0};
    clues_add_stack(evidence, origin->index, &words);
    uint64_t callers = clues_stack_pointer(evidence, origin->index + 1);
    for (size_t i = 0; i + 1 < words.count && !found.place; i++) {
        if (!are_arguments(evidence, words.at[i], callers))
            continue;
        found.place = read_location(evidence, words.at[i + 1]);
        found.message = read_literal(evidence, words.at[i]);
    }
    uint64_t start = clues_stack_pointer(evidence, number + 1);
    uint64_t end = MIN(clues_stack_pointer(evidence, number + 2), start + 2 * FORMATTER_SIZE);
    for (uint64_t at = start; found.place && !found.message && at + FORMATTER_SIZE <= end;
         at += WORD)
        found.message = read_formatted(evidence, number, at + WORD);
    return found;
}

/* Without a name to go by, only a whole record with a message is proof. */
static struct panic find_without_names(const struct evidence *evidence)
{
    for (size_t i = evidence->first_frame; i < clues_end(evidence); i++) {
        const struct image *image = clues_image(evidence, i);
        if (!image || code_owner_of_image(image->path) == OWNER_LIBC || clues_function(evidence, i))
            continue;
        struct panic panic = find_in_frame(evidence, i);
        if (panic.message)
            return panic;
    }
    return (struct panic){0};
}

static void conclude_panic(const struct evidence *evidence, const struct panic *panic)
{
    const char *message = panic->message;
    const char *earlier = message ? rust_find_unwinding_message(evidence, panic->handler) : NULL;
    AUTO_BUFFER struct buffer text = {0};
    if (earlier)
        buffer_format(&text, "%s\n", earlier);
    buffer_format(&text, "panicked at %s", panic->place);
    if (message)
        buffer_format(&text, ":\n%s", message);
    evidence->report->abort_message =
        arena_substring(&evidence->report->arena, text.bytes, MIN(text.length, MESSAGE_MAX - 1));

    if (earlier)
        evidence_conclude(evidence, CAUSE_PANIC, "Rust panic: %s (then: %s)",
                          clues_gist(evidence, earlier), clues_gist(evidence, message));
    else if (message)
        evidence_conclude(evidence, CAUSE_PANIC, "Rust panic: %s", clues_gist(evidence, message));
    else
        evidence_conclude(evidence, CAUSE_PANIC, "Rust %s", clues_gist(evidence, text.bytes));
}

bool diagnose_panic(const struct evidence *evidence)
{
    const struct frame *hook_caller = FIND_CALL(evidence, "std::panicking::rust_panic_with_hook",
                                                "std::panicking::panic_with_hook");
    struct panic panic =
        hook_caller ? find_in_frame(evidence, hook_caller->index) : find_without_names(evidence);
    if (!panic.place && hook_caller)
        panic = find_without_record(evidence, hook_caller->index);
    if (!panic.place) {
        if (!clues_find_call(evidence, panic_functions))
            return false;
        evidence_conclude(evidence, CAUSE_PANIC, "a Rust panic aborted the process");
        return true;
    }
    conclude_panic(evidence, &panic);
    return true;
}

/* Where rust_oom runs a closure, that borrows the layout: an alignment and a size. 0 if not. */
static uint64_t find_refused_size(const struct evidence *evidence)
{
    const struct frame *owner = FIND_CALL(evidence, "std::alloc::rust_oom");
    if (!owner || !FIND_CALL(evidence, "std::alloc::rust_oom::{closure#0}",
                             "std::alloc::rust_oom::{{closure}}"))
        return 0;
    struct frame_words words = {0};
    clues_add_stack(evidence, owner->index, &words);
    /* Such a frame has room for little else. */
    for (size_t i = 0; i + 1 < words.count && words.count <= LAYOUT_FRAME_WORDS; i++) {
        if (__builtin_popcountll(words.at[i]) == 1 && words.at[i] <= UINT32_MAX)
            return words.at[i + 1];
    }
    return 0;
}

bool diagnose_rust_allocation(const struct evidence *evidence)
{
    if (!FIND_CALL(evidence, "alloc::alloc::handle_alloc_error", "std::alloc::rust_oom",
                   "__rustc::__rust_alloc_error_handler", "__rust_alloc_error_handler", "__rg_oom"))
        return false;
    uint64_t size = find_refused_size(evidence);
    struct report *report = evidence->report;
    if (size)
        report->abort_message =
            arena_format(&report->arena, "memory allocation of %ju bytes failed", (uintmax_t)size);
    evidence_conclude(evidence, CAUSE_OUT_OF_MEMORY, "out of memory in Rust: %s",
                      size ? report->abort_message : "a memory allocation failed");
    return true;
}
