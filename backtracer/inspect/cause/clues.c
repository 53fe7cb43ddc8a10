#include "backtracer/inspect/cause/clues.h"

#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/symbols/elf/symbol_name.h"

enum {
    MACHINERY_FRAMES_MAX = 32
};

static bool is_named(const char *function, const char *name)
{
    size_t length = strcspn(name, "(");
    if (strncmp(function, name, length) != 0)
        return false;
    /* A dot begins the suffix of a compiler's copy, a bracket an ABI tag, and ::< Rust's types. */
    char next = function[length];
    return !next || next == '.' || strncmp(function + length, "::<", strlen("::<")) == 0 ||
           (name[length] && (next == '(' || next == '['));
}

static bool is_any_of(const char *function, const char *const *names)
{
    AUTO_BUFFER struct buffer plain = {0};
    if (symbol_name_is_mangled(function)) {
        symbol_name_format(&plain, function, true);
        function = plain.bytes;
    }
    while (*names && !is_named(function, *names))
        names++;
    return *names;
}

const struct frame *clues_find_call(const struct evidence *evidence, const char *const *names)
{
    size_t end = clues_end(evidence);
    const struct frame *frames = evidence->stack->frames;
    for (size_t i = 0, count = stack_sound_count(evidence->stack);
         i < count && frames[i].index < end; i++) {
        const struct source_call *call = frame_call(&frames[i]);
        if (frames[i].index >= evidence->first_frame && call->function &&
            is_any_of(call->function, names))
            return &frames[i];
    }
    return NULL;
}

size_t clues_end(const struct evidence *evidence)
{
    return MIN(evidence->frames->count, evidence->first_frame + MACHINERY_FRAMES_MAX);
}

const char *clues_function(const struct evidence *evidence, size_t number)
{
    const struct stack *stack = evidence->stack;
    for (size_t i = 0; i < stack->count && stack->frames[i].index <= number; i++) {
        const struct frame *frame = &stack->frames[i];
        if (frame->index == number && !frame->inlined && !frame->is_tail_call)
            return frame_call(frame)->function;
    }
    return NULL;
}

uint64_t clues_instruction(const struct evidence *evidence, size_t number)
{
    if (number >= evidence->frames->count)
        return 0;
    const struct machine_frame *frame = machine_stack_at(evidence->frames, number);
    return frame->pc - (frame->kind == SITE_RETURN);
}

const struct image *clues_image(const struct evidence *evidence, size_t number)
{
    uint64_t instruction = clues_instruction(evidence, number);
    return instruction ? process_image_at(evidence->process, instruction) : NULL;
}

static struct registers registers_of(const struct evidence *evidence, size_t number)
{
    const struct machine_stack *stack = evidence->frames;
    return number < stack->count ? machine_stack_registers(stack, number) : (struct registers){0};
}

uint64_t clues_stack_pointer(const struct evidence *evidence, size_t number)
{
    struct registers registers = registers_of(evidence, number);
    return registers_has(&registers, (uint64_t)arch.sp) ? registers.values[arch.sp] : 0;
}

void clues_add_registers(const struct evidence *evidence, size_t number, struct frame_words *words)
{
    struct registers registers = registers_of(evidence, number);
    for (int i = 0; i < REGISTER_COUNT && words->count < FRAME_WORDS_MAX; i++) {
        if (registers.known & arch.preserved & REGISTER_BIT(i))
            words->at[words->count++] = registers.values[i];
    }
}

void clues_add_stack(const struct evidence *evidence, size_t number, struct frame_words *words)
{
    uint64_t start = clues_stack_pointer(evidence, number);
    uint64_t end = clues_stack_pointer(evidence, number + 1);
    if (!start || end <= start)
        return;
    size_t count = MIN((end - start) / sizeof *words->at, FRAME_WORDS_MAX - words->count);
    if (page_cache_read(evidence->process->memory, start, words->at + words->count,
                        count * sizeof *words->at))
        words->count += count;
}

bool frame_words_contain(const struct frame_words *words, uint64_t value)
{
    size_t i = 0;
    while (i < words->count && words->at[i] != value)
        i++;
    return i < words->count;
}

bool clues_is_constant(const struct evidence *evidence, uint64_t address)
{
    const struct image *image = process_image_at(evidence->process, address);
    const Elf64_Phdr *segment = image ? image_segment_at(image, address) : NULL;
    return segment && !(segment->p_flags & PF_W);
}

const char *clues_string(const struct evidence *evidence, uint64_t address)
{
    char text[MESSAGE_MAX];
    return address >= CACHE_PAGE_SIZE &&
                   page_cache_read_string(evidence->process->memory, address, text, sizeof text)
               ? arena_string(&evidence->report->arena, text)
               : NULL;
}

const char *clues_text(const struct evidence *evidence, uint64_t address, uint64_t length)
{
    char text[MESSAGE_MAX];
    length = MIN(length, sizeof text - 1);
    text[length] = '\0';
    return page_cache_read(evidence->process->memory, address, text, length)
               ? arena_string(&evidence->report->arena, text)
               : NULL;
}

const char *clues_gist(const struct evidence *evidence, const char *text)
{
    size_t kept = cause_gist_length(text);
    return arena_format(&evidence->report->arena, "%.*s%s", (int)kept, text,
                        text[kept] ? "..." : "");
}
