/*
 * What glibc said before this thread aborted.
 *
 * It keeps its last message for debuggers in one global, which may be another thread's, or be left
 * from an abort that the program survived. So the message is put together from what the frames
 * that called abort() still hold, and the global only confirms it.
 */
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/inspect/cause/clues.h"
#include "backtracer/inspect/cause/passed_constants.h"
#include "backtracer/target/memory/image_exports.h"

enum {
    ABORT_SIZE_MAX = 1024,
    FRAMES_NEEDED = 12,
    ARGUMENTS_MAX = 16, /* the registers of __assert_fail, and the start of its stack */
    LINE_NUMBER_MAX = 1 << 24,
    LINE_DIGITS_MAX = 10,
    PIECES_BEFORE_LINE = 4, /* the program, the file, and what follows each */
    /* What free() writes over, in a small block and in a large one. */
    SMALL_BLOCK_MAX = 1000,
    SMALL_LINKS = 16,
    LARGE_LINKS = 32,
};

struct search {
    const struct evidence *evidence;
    const struct image *libc;
    size_t speaker;           /* the frame that called abort() */
    struct frame_words words; /* on its stack */
    const char *global;
};

static const char *read_exported(const struct evidence *evidence, const struct image *image,
                                 const char *name, uint64_t offset)
{
    struct page_cache *memory = evidence->process->memory;
    uint64_t variable = image ? image_exports_find(image, memory, name) : 0;
    uint64_t pointer;
    return variable && page_cache_read_word(memory, variable, &pointer) && pointer
               ? clues_string(evidence, pointer + offset)
               : NULL;
}

/* A program that uses the variable has it moved into its own image. */
static const char *program_name(const struct search *search)
{
    const struct image *program = process_program(search->evidence->process);
    const char *name = read_exported(search->evidence, program, "__progname", 0);
    if (name || search->libc != program)
        return name ? name : read_exported(search->evidence, search->libc, "__progname", 0);
    /* A static program exports nothing. It is mostly called what it was run as. */
    name = clues_string(search->evidence, search->evidence->process->target->executable_name);
    return name ? basename(name) : NULL;
}

static bool is_line(const char *text)
{
    return text && *text && text[strlen(text) - 1] == '\n';
}

/* A piece is libc's own text, or a number that it has spelled on the stack. */
static const char *read_piece(const struct search *search, size_t index, bool is_first)
{
    const struct evidence *evidence = search->evidence;
    uint64_t address = search->words.at[index];
    uint64_t length = search->words.at[index + 1];
    bool is_on_stack = address >= clues_stack_pointer(evidence, search->speaker) &&
                       address < clues_stack_pointer(evidence, search->speaker + 3);
    if (length >= MESSAGE_MAX ||
        !(clues_is_constant(evidence, address) || (is_on_stack && !is_first)))
        return NULL;
    const char *text = clues_text(evidence, address, length);
    return text && strlen(text) == length ? text : NULL;
}

/* malloc's and fortify's messages were written with writev(), whose vector is still there. */
static const char *join_written_pieces(const struct search *search)
{
    const char *longest = NULL;
    for (size_t first = 0; first + 1 < search->words.count; first++) {
        AUTO_BUFFER struct buffer text = {0};
        const char *piece;
        for (size_t i = first; i + 1 < search->words.count && !is_line(text.bytes) &&
                               (piece = read_piece(search, i, i == first));
             i += 2)
            buffer_add(&text, piece);
        if (!text.bytes || !is_line(text.bytes))
            continue;
        if (search->global && strcmp(text.bytes, search->global) == 0)
            return search->global;
        if (text.length > (longest ? strlen(longest) : 1))
            longest = arena_string(&search->evidence->report->arena, text.bytes);
    }
    return longest;
}

/* The function that failed has spelled the line's number in its own frame. */
static bool is_line_number(const struct search *search, size_t index)
{
    const struct evidence *evidence = search->evidence;
    uint64_t address = search->words.at[index];
    uint64_t length = search->words.at[index + 1];
    if (!length || length > LINE_DIGITS_MAX ||
        address < clues_stack_pointer(evidence, search->speaker + 1) ||
        address >= clues_stack_pointer(evidence, search->speaker + 2))
        return false;
    const char *text = clues_string(evidence, address);
    return text && strlen(text) == length && strspn(text, "0123456789") == length;
}

static const char *join_line(const struct search *search, size_t first)
{
    const struct frame_words *words = &search->words;
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = first; i + 1 < words->count; i += 2) {
        const char *piece = clues_text(search->evidence, words->at[i], words->at[i + 1]);
        if (!piece || strlen(piece) != MIN(words->at[i + 1], MESSAGE_MAX - 1))
            return NULL;
        buffer_add(&text, piece);
        if (is_line(text.bytes) || text.length >= MESSAGE_MAX - 1)
            return arena_substring(&search->evidence->report->arena, text.bytes,
                                   MIN(text.length, MESSAGE_MAX - 1));
    }
    return NULL;
}

/* A small core has the program's name blanked, as one of its arguments. The global has it still. */
static const char *global_if_it_ends_alike(const struct search *search, size_t first)
{
    const char *rest = search->global ? join_line(search, first + 2) : NULL;
    uint64_t name_length = search->words.at[first + 1];
    return rest && name_length < strlen(search->global) &&
                   strcmp(search->global + name_length, rest) == 0
               ? search->global
               : NULL;
}

/*
 * glibc 2.43 writes an assertion with writev() too. Its pieces need not be constants, so the vector
 * is known by how it begins: "program", ": ", "file", ":" and the line.
 */
static const char *join_written_assertion(const struct search *search)
{
    const struct frame_words *words = &search->words;
    if (clues_image(search->evidence, search->speaker + 1) != search->libc)
        return NULL;
    for (size_t first = 0, line = 2 * (size_t)PIECES_BEFORE_LINE; line + 1 < words->count;
         first++, line++) {
        const char *separator =
            is_line_number(search, line) ? read_piece(search, first + 2, true) : NULL;
        if (!separator || strcmp(separator, words->at[first + 1] ? ": " : "") != 0)
            continue;
        const char *message = join_line(search, first);
        return message ? message : global_if_it_ends_alike(search, first);
    }
    return NULL;
}

/* An assertion's message was made in a block that has been freed since, and has lost its start. */
static bool matches_freed_copy(const struct search *search, const char *message)
{
    size_t size = strlen(message) + 1;
    size_t lost = size > SMALL_BLOCK_MAX ? LARGE_LINKS : SMALL_LINKS;
    char tail[MESSAGE_MAX];
    for (size_t i = 0; size > lost && size <= sizeof tail && i < search->words.count; i++) {
        uint64_t block = search->words.at[i];
        if (block >= CACHE_PAGE_SIZE && block % sizeof block == 0 &&
            page_cache_read(search->evidence->process->memory, block + lost, tail, size - lost) &&
            memcmp(tail, message + lost, size - lost) == 0)
            return true;
    }
    return false;
}

/* __assert_fail keeps its arguments, but only its code says which register has which. */
struct arguments {
    const char *program;
    const char *texts[ARGUMENTS_MAX + 1];
    uint32_t lines[ARGUMENTS_MAX];
    size_t text_count, line_count;

    /* Of the messages that they can make. */
    const char *confirmed; /* the global is one */
    const char *likely;    /* the freed copy is this one */
    bool is_ambiguous;
};

static void gather_arguments(const struct search *search, struct arguments *arguments)
{
    struct frame_words words = {0};
    clues_add_registers(search->evidence, search->speaker + 1, &words);
    clues_add_stack(search->evidence, search->speaker + 1, &words);
    for (size_t i = 0; i < MIN(words.count, ARGUMENTS_MAX); i++) {
        const char *text = clues_string(search->evidence, words.at[i]);
        if (text && *text)
            arguments->texts[arguments->text_count++] = text;
        else if (words.at[i] && words.at[i] < LINE_NUMBER_MAX)
            arguments->lines[arguments->line_count++] = (uint32_t)words.at[i];
    }
}

static void try_message(const struct search *search, struct arguments *arguments, const char *file,
                        uint32_t line, const char *function, const char *claim)
{
    AUTO_FREE char *message = alloc_format("%s%s%s:%u: %s%sAssertion `%s' failed.\n",
                                           arguments->program, *arguments->program ? ": " : "",
                                           file, line, function, *function ? ": " : "", claim);
    if (search->global && strncmp(message, search->global, MESSAGE_MAX - 1) == 0) {
        arguments->confirmed = search->global;
    } else if (matches_freed_copy(search, message)) {
        arguments->is_ambiguous |= arguments->likely && strcmp(arguments->likely, message) != 0;
        arguments->likely = arena_string(&search->evidence->report->arena, message);
    }
}

static void try_place(const struct search *search, struct arguments *arguments, size_t file,
                      uint32_t line)
{
    const char *const *texts = arguments->texts;
    for (size_t function = 0; function < arguments->text_count; function++) {
        for (size_t claim = 1; claim < arguments->text_count && !arguments->confirmed; claim++) {
            if (function != file && claim != file && claim != function)
                try_message(search, arguments, texts[file], line, texts[function], texts[claim]);
        }
    }
}

static void try_kept_arguments(const struct search *search, struct arguments *arguments)
{
    gather_arguments(search, arguments);
    for (size_t file = 1; arguments->program && file < arguments->text_count; file++) {
        for (size_t line = 0; line < arguments->line_count; line++)
            try_place(search, arguments, file, arguments->lines[line]);
    }
}

static const char *read_passed_text(const struct search *search, uint64_t passed)
{
    const struct image *caller = clues_image(search->evidence, search->speaker + 1);
    return passed && clues_is_constant(search->evidence, passed + caller->bias)
               ? clues_string(search->evidence, passed + caller->bias)
               : NULL;
}

/* In glibc 2.41 __assert_fail leaves by a jump and keeps nothing, but its caller's code tells. */
static bool try_passed_arguments(const struct search *search, struct arguments *arguments)
{
    uint64_t passed[FLOW_ARGUMENTS];
    passed_constants_of_frame(search->evidence, search->speaker + 1, passed);
    const char *claim = read_passed_text(search, passed[0]);
    const char *file = read_passed_text(search, passed[1]);
    uint64_t line = passed[2];
    const char *function = read_passed_text(search, passed[3]);
    if (!file || !*file || !line || line >= LINE_NUMBER_MAX)
        return false;
    arguments->texts[arguments->text_count++] = file;
    arguments->lines[arguments->line_count++] = (uint32_t)line;
    if (arguments->program && claim)
        try_message(search, arguments, file, (uint32_t)line, function ? function : "", claim);
    return true;
}

/* For a message that is not of the usual form: a translated one, or that of assert_perror(). */
static bool global_names_the_place(const struct search *search, const struct arguments *arguments)
{
    for (size_t file = 1; file < arguments->text_count; file++) {
        for (size_t line = 0; line < arguments->line_count; line++) {
            AUTO_FREE char *place =
                alloc_format("%s:%u:", arguments->texts[file], arguments->lines[line]);
            if (strstr(search->global, place))
                return true;
        }
    }
    return false;
}

static const char *rebuild_assertion(const struct search *search)
{
    /* The first text is for no function. */
    struct arguments arguments = {program_name(search), {""}, .text_count = 1};
    if (!try_passed_arguments(search, &arguments))
        try_kept_arguments(search, &arguments);
    if (arguments.confirmed)
        return arguments.confirmed;
    if (arguments.likely)
        return arguments.is_ambiguous ? NULL : arguments.likely;
    return search->global && (matches_freed_copy(search, search->global) ||
                              global_names_the_place(search, &arguments))
               ? search->global
               : NULL;
}

/* Its exports are in memory, so this needs no names. In a static program there are only names. */
static bool is_abort(const struct evidence *evidence, size_t number)
{
    const struct image *image = clues_image(evidence, number);
    if (!image)
        return false;
    if (code_owner_of_image(image->path) == OWNER_LIBC)
        return clues_instruction(evidence, number) -
                   image_exports_find(image, evidence->process->memory, "abort") <
               ABORT_SIZE_MAX;
    const char *function = clues_function(evidence, number);
    return function && strcmp(function, "abort") == 0 && !image_segment(image, PT_INTERP) &&
           image->is_program;
}

static const char *read_from(const struct evidence *evidence, size_t speaker)
{
    struct search search = {evidence, clues_image(evidence, speaker), speaker};
    clues_add_stack(evidence, speaker, &search.words);
    /* The text follows its size. */
    search.global = read_exported(evidence, search.libc, "__abort_msg", sizeof(uint32_t));
    /* An assertion's frame may have old words in it that look like a vector, so it goes first. */
    const char *message = join_written_assertion(&search);
    if (!message)
        message = rebuild_assertion(&search);
    if (message || FIND_CALL(evidence, "__assert_fail", "__assert_fail_base"))
        return message;
    return join_written_pieces(&search);
}

static const char *read_from_stack(const struct evidence *evidence)
{
    for (size_t i = evidence->first_frame; i + 1 < clues_end(evidence); i++) {
        if (!is_abort(evidence, i))
            continue;
        /* Its caller may be a cold part of a function, which lies right behind it. */
        i++;
        if (clues_image(evidence, i) != clues_image(evidence, i - 1))
            continue;
        const char *message = read_from(evidence, i);
        size_t length = message ? strlen(message) : 0;
        while (length && message[length - 1] == '\n')
            length--;
        return length ? arena_substring(&evidence->report->arena, message, length) : NULL;
    }
    return NULL;
}

/* Frame pointers skip libc's frames and recover no registers, so these few are walked again. */
static const char *read_from_tables(const struct evidence *evidence)
{
    CLEANUP(frame_store_deinit) struct frame_store store = {0};
    struct machine_stack frames = machine_stack_begin(&store);
    struct unwinder *unwinder = unwinder_create(evidence->process, UNWIND_PRECISE);
    struct unwind_cursor cursor;
    unwinder_start(unwinder, evidence->registers, &cursor);
    do
        machine_stack_push(&frames, &cursor, true);
    while (frames.count < FRAMES_NEEDED && unwinder_step(unwinder, &cursor) == STEP_FOUND_CALLER);
    unwinder_destroy(unwinder);

    struct evidence closer = *evidence;
    closer.stack = &(struct stack){0};
    closer.frames = &frames;
    closer.first_frame = 0;
    return read_from_stack(&closer);
}

const char *libc_message_read(const struct evidence *evidence)
{
    return evidence->inspection->options->unwind == UNWIND_FAST ? read_from_tables(evidence)
                                                                : read_from_stack(evidence);
}
