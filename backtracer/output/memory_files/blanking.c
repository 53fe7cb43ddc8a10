/*
 * Blanks the arguments and the environment in an excerpt: where the kernel put them, where
 * `environ` points now, the hook's copies, and any other whole copy of a NAME=VALUE, such as Go's.
 * A value alone may as well be the name of a library or of a script's function, which a debugger
 * needs. So its copies, such as Perl's and a shell's, go only if it looks like a secret.
 */
#include "backtracer/output/memory_files/excerpt.h"

#include <string.h>

#include "backtracer/base/address_table.h"
#include "backtracer/base/alloc.h"
#include "backtracer/target/memory/image_exports.h"

enum {
    VARIABLES_MAX = 1 << 16,
    VARIABLE_SIZE_MAX = 128 << 10, /* as in the kernel */
    REMEMBERED_MAX = 4 << 20,
    KEY_SIZE = sizeof(uint64_t), /* from the '=' on. A shorter value is not sought */
    SAME_KEY_MAX = 256,
    GUESSES_MAX = 1 << 14,
    SECRETS_MAX = 64, /* each costs a pass over the excerpt */
};

struct variable {
    struct variable *next; /* with the same key */
    size_t depth;
    const char *text;
    size_t name_size, size;
};

struct blanking {
    struct excerpt *excerpt;
    struct address_table variables;
    size_t remembered, guesses_left;
    char *text; /* VARIABLE_SIZE_MAX bytes */
    const char *secrets[SECRETS_MAX];
    size_t secret_count;
};

static void blank(struct excerpt *excerpt, struct span span)
{
    for (size_t i = excerpt_search(excerpt, span.address);
         i < excerpt->piece_count && excerpt->pieces[i].span.address < span_end(span); i++) {
        const struct piece *piece = &excerpt->pieces[i];
        uint64_t start = MAX(span.address, piece->span.address);
        if (piece->bytes)
            excerpt_mark(excerpt, piece->bytes + (start - piece->span.address),
                         MIN(span_end(span), span_end(piece->span)) - start);
    }
}

static uint64_t key_at(const void *equals)
{
    uint64_t key;
    memcpy(&key, equals, sizeof key);
    return key;
}

/* By its name, unless it is a path to where the secret is kept, or as a URL with a login. */
static bool is_secret(const char *text, const char *value)
{
    static const char *const words[] = {"auth", "credential", "key", "pass", "secret", "token"};
    for (size_t i = 0; i < COUNT_OF(words) && *value != '/'; i++) {
        const char *found = strcasestr(text, words[i]);
        if (found && found < value)
            return true;
    }
    const char *host = strstr(value, "://");
    return host && strchr(host, '@');
}

/* Remembers the string at `address` if it is a variable. Returns its length. */
static size_t take_string(struct blanking *blanking, uint64_t address)
{
    struct excerpt *excerpt = blanking->excerpt;
    char *text = blanking->text;
    if (!page_cache_read_string(excerpt->snapshot->process.memory, address, text,
                                VARIABLE_SIZE_MAX))
        return 0;
    size_t size = strlen(text), name_size = strcspn(text, "=");
    if (!name_size || size - name_size < KEY_SIZE || blanking->remembered > REMEMBERED_MAX)
        return size;
    struct variable *next = address_table_get(&blanking->variables, key_at(text + name_size));
    for (const struct variable *known = next; known; known = known->next) {
        if (known->depth == SAME_KEY_MAX || strcmp(known->text, text) == 0)
            return size;
    }
    struct variable *variable = arena_alloc(&excerpt->arena, sizeof *variable);
    *variable = (struct variable){next, next ? next->depth + 1 : 0,
                                  arena_string(&excerpt->arena, text), name_size, size};
    address_table_put(&blanking->variables, key_at(text + name_size), variable);
    blanking->remembered += sizeof *variable + size;
    const char *value = variable->text + name_size + 1;
    if (blanking->secret_count < SECRETS_MAX && is_secret(variable->text, value))
        blanking->secrets[blanking->secret_count++] = value;
    return size;
}

/* The length of the list at `list` if it is one of variables alone, or else 0. */
static size_t count_variables(struct blanking *blanking, uint64_t list)
{
    struct page_cache *memory = blanking->excerpt->snapshot->process.memory;
    uint64_t string;
    for (size_t i = 0;
         i < VARIABLES_MAX && page_cache_read_word(memory, list + i * sizeof string, &string);
         i++) {
        if (!string)
            return i;
        if (!page_cache_read_string(memory, string, blanking->text, VARIABLE_SIZE_MAX) ||
            !strchr(blanking->text, '='))
            break;
    }
    return 0;
}

static void blank_list(struct blanking *blanking, uint64_t list)
{
    struct page_cache *memory = blanking->excerpt->snapshot->process.memory;
    uint64_t string;
    for (size_t i = 0; i < VARIABLES_MAX &&
                       page_cache_read_word(memory, list + i * sizeof string, &string) && string;
         i++)
        blank(blanking->excerpt, (struct span){string, take_string(blanking, string)});
}

static bool blank_exported(struct blanking *blanking, const struct image *image)
{
    struct page_cache *memory = blanking->excerpt->snapshot->process.memory;
    uint64_t variable = image ? image_exports_find(image, memory, "__environ") : 0, list;
    if (variable && page_cache_read_word(memory, variable, &list))
        blank_list(blanking, list);
    return variable;
}

/* A static program exports nothing. Its `environ` leads to a list that starts as the kernel's did.
 */
static void blank_unexported(struct blanking *blanking, const struct piece *globals)
{
    const struct excerpt *excerpt = blanking->excerpt;
    const struct process *process = &excerpt->snapshot->process;
    struct span strings = excerpt->facts.strings[0];
    uint64_t list, first;
    for (size_t at = 0; at + sizeof list <= globals->span.size && blanking->guesses_left;
         at += sizeof list) {
        memcpy(&list, globals->bytes + at, sizeof list);
        const struct mapping *mapping = list ? memory_map_find(&process->map, list) : NULL;
        if (!mapping || !mapping->writable || mapping->inode || list % sizeof list)
            continue;
        blanking->guesses_left--;
        if (page_cache_read_word(process->memory, list, &first) &&
            first - strings.address < strings.size && count_variables(blanking, list))
            blank_list(blanking, list);
    }
}

static void blank_current(struct blanking *blanking)
{
    struct excerpt *excerpt = blanking->excerpt;
    struct process *process = &excerpt->snapshot->process;
    /* The program has its own `environ` if it was linked with a copy of libc's. */
    if (blank_exported(blanking, process_program(process)) ||
        blank_exported(blanking, process_libc(process)))
        return;
    for (size_t i = 0; i < excerpt->piece_count; i++) {
        const struct piece *piece = &excerpt->pieces[i];
        if (piece->bytes && spans_hold(&excerpt->globals, piece->span.address))
            blank_unexported(blanking, piece);
    }
}

static void blank_copies(const struct blanking *blanking, uint8_t *bytes, size_t size)
{
    for (uint8_t *at = bytes, *end = bytes + size;
         (at = memchr(at, '=', (size_t)(end - at))) && end - at >= KEY_SIZE; at++) {
        const struct variable *variable = address_table_get(&blanking->variables, key_at(at));
        for (; variable; variable = variable->next) {
            size_t before = variable->name_size, after = variable->size - before;
            if (before <= (size_t)(at - bytes) && after <= (size_t)(end - at) &&
                memcmp(at - before, variable->text, variable->size) == 0)
                excerpt_mark(blanking->excerpt, at - before, variable->size);
        }
    }
}

static void blank_secrets(const struct blanking *blanking, uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < blanking->secret_count; i++) {
        const char *secret = blanking->secrets[i];
        size_t length = strlen(secret);
        for (uint8_t *at = bytes, *end = bytes + size;
             (at = memmem(at, (size_t)(end - at), secret, length)); at += length)
            excerpt_mark(blanking->excerpt, at, length);
    }
}

void excerpt_mark_strings(struct excerpt *excerpt)
{
    struct process *process = &excerpt->snapshot->process;
    AUTO_FREE char *text = alloc_zeroed(VARIABLE_SIZE_MAX, 1);
    struct blanking blanking = {excerpt, .guesses_left = GUESSES_MAX, .text = text};
    for (size_t i = 0; i < COUNT_OF(excerpt->facts.strings); i++) {
        struct span strings = excerpt->facts.strings[i];
        for (uint64_t at = strings.address; at < span_end(strings);)
            at += take_string(&blanking, at) + 1;
        blank(excerpt, strings);
    }
    blank_current(&blanking);

    /* The hook keeps INQUEST twice over, one after the other. */
    const struct hook_data *hook = &process->target->hook;
    blank(excerpt, (struct span){hook->options.address, 2 * hook->options.size + 1});
    blank(excerpt, hook->environment);
    for (size_t i = 0; i < excerpt->piece_count; i++) {
        const struct piece *piece = &excerpt->pieces[i];
        if (piece->bytes)
            blank_copies(&blanking, piece->bytes, piece->span.size);
        if (piece->bytes && piece->mapping->writable)
            blank_secrets(&blanking, piece->bytes, piece->span.size);
    }
    address_table_deinit(&blanking.variables);
}
