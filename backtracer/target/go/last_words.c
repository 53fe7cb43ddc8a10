#include "backtracer/target/go/last_words.h"

#include <inttypes.h>
#include <string.h>

#include "backtracer/target/go/scheduler.h"

enum {
    MESSAGE_MAX = 4096,
    PANICS_MAX = 16,
    THROW_FRAME_WORDS_MAX = 32,
    CAPTURES_BEFORE_MESSAGE_MAX = 1,
    TYPE_NAME_MAX = 127, /* a longer one's length takes two bytes */
    TYPE_HAS_EXTRA_STAR = 2,
};

/* As in the package reflect. */
enum {
    KIND_BOOL = 1,
    KIND_INT = 2,
    KIND_UINT = 7,
    KIND_UINTPTR = 12,
    KIND_STRING = 24,
    KIND_MASK = 31,
};

struct type {
    uint64_t size, pointer_bytes;
    uint32_t hash;
    uint8_t flags, alignment, field_alignment, kind;
    uint64_t equal, pointer_mask;
    int32_t name, pointer_type;
};

struct panic {
    uint64_t type, value, previous;
};

/* Of the pointer and the length at `header`. */
static const char *read_string(struct page_cache *memory, uint64_t header, uint64_t length_max,
                               struct arena *arena)
{
    struct span string;
    if (!page_cache_read(memory, header, &string, sizeof string) || !string.size ||
        string.size > length_max)
        return NULL;
    size_t size = MIN(string.size, MESSAGE_MAX);
    char *text = arena_alloc(arena, size + 1);
    return page_cache_read(memory, string.address, text, size) ? text : NULL;
}

static const char *read_type_name(const struct go_module *module, uint64_t address,
                                  const struct type *type, struct arena *arena)
{
    struct page_cache *memory = module->process->memory;
    struct span types = module->table.types;
    uint8_t opening[2]; /* flags, and the length */
    uint64_t at = types.address + (uint32_t)type->name;
    if (address - types.address >= types.size || (uint32_t)type->name >= types.size ||
        !page_cache_read(memory, at, opening, sizeof opening) || opening[1] < 2 ||
        opening[1] > TYPE_NAME_MAX)
        return NULL;
    char *name = arena_alloc(arena, opening[1] + 1U);
    if (!page_cache_read(memory, at + sizeof opening, name, opening[1]))
        return NULL;
    return name + !!(type->flags & TYPE_HAS_EXTRA_STAR);
}

static const char *read_number(struct page_cache *memory, const struct type *type, uint64_t address,
                               struct arena *arena)
{
    uint64_t bits = 0;
    int kind = type->kind & KIND_MASK;
    if (kind < KIND_BOOL || kind > KIND_UINTPTR || !type->size || type->size > sizeof bits ||
        !page_cache_read(memory, address, &bits, type->size))
        return NULL;
    if (kind == KIND_BOOL)
        return bits ? "true" : "false";
    uint64_t sign = kind < KIND_UINT ? UINT64_C(1) << (8 * type->size - 1) : 0;
    return bits & sign ? arena_format(arena, "-%" PRIu64, 2 * sign - bits)
                       : arena_format(arena, "%" PRIu64, bits);
}

/* The runtime has by now replaced each error and Stringer with its text. */
static const char *describe_value(const struct go_module *module, const struct panic *panic,
                                  bool is_first, struct arena *arena)
{
    struct page_cache *memory = module->process->memory;
    struct type type;
    if (!page_cache_read(memory, panic->type, &type, sizeof type))
        return NULL;
    if ((type.kind & KIND_MASK) == KIND_STRING)
        return read_string(memory, panic->value, UINT64_MAX, arena);
    const char *name = read_type_name(module, panic->type, &type, arena);
    const char *number = read_number(memory, &type, panic->value, arena);
    if (number)
        return name && strchr(name, '.') ? arena_format(arena, "%s(%s)", name, number) : number;
    /* A later one may be an error that is passed on, of which only the first got its text. */
    return name && is_first ? arena_format(arena, "a value of type %s", name) : NULL;
}

/* Before Go 1.26, the record opens with nil or a pointer into the goroutine's stack. */
static bool read_panic(struct page_cache *memory, const struct goroutine *goroutine,
                       uint64_t address, struct panic *panic)
{
    return goroutine_holds(goroutine, address) &&
           page_cache_read(memory, address, panic, sizeof *panic) &&
           ((panic->type && !goroutine_holds(goroutine, panic->type)) ||
            page_cache_read(memory, address + sizeof address, panic, sizeof *panic));
}

const char *go_panic_message(struct go_module *module, uint64_t sp, struct arena *arena)
{
    struct go_stacks stacks;
    if (!go_stacks_at(module, sp, &stacks))
        return NULL;
    struct panic panics[PANICS_MAX];
    size_t count = 0;
    uint64_t at = stacks.user.panic;
    while (count < PANICS_MAX &&
           read_panic(module->process->memory, &stacks.user, at, &panics[count]))
        at = panics[count++].previous;

    const char *message = NULL, *latest = NULL;
    while (count--) {
        const char *text = describe_value(module, &panics[count], !message, arena);
        if (!text || (latest && strstr(latest, text)))
            continue;
        message = message ? arena_format(arena, "%s\nand then: %s", message, text) : text;
        latest = text;
    }
    return message;
}

/* Its register is long gone, but the closure that printed it is still in the frame. */
const char *go_throw_message(struct go_module *module, struct span frame, struct arena *arena)
{
    struct process *process = module->process;
    uint64_t word;
    for (uint64_t i = 0; i < MIN(frame.size / sizeof word, THROW_FRAME_WORDS_MAX); i++) {
        uint64_t closure = frame.address + i * sizeof word;
        struct go_code code;
        if (!page_cache_read_word(process->memory, closure, &word) ||
            !go_code_at(process, word, &code) || code.role != GO_THROW_PRINTER ||
            code.function.entry != word)
            continue;
        for (uint64_t skipped = 0; skipped <= CAPTURES_BEFORE_MESSAGE_MAX; skipped++) {
            const char *message = read_string(
                process->memory, closure + (1 + skipped) * sizeof word, MESSAGE_MAX, arena);
            if (message)
                return message;
        }
    }
    return NULL;
}
