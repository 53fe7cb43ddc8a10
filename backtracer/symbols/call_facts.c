#include "backtracer/symbols/call_facts.h"

struct call_node *call_node_find(struct call_node *first, const struct call_target *target)
{
    for (struct call_node *node = first; node; node = node->next) {
        const char *one = node->target.name, *other = target->name;
        if (node->target.address == target->address && node->target.kind == target->kind &&
            (one && other ? strcmp(one, other) == 0 : one == other))
            return node;
    }
    return NULL;
}

struct call_node *call_node_obtain(struct call_node **first, const struct call_target *target,
                                   struct arena *arena)
{
    struct call_node *node = call_node_find(*first, target);
    if (node)
        return node;
    node = arena_alloc(arena, sizeof *node);
    *node = (struct call_node){*target, .is_wanted = true, .next = *first};
    return *first = node;
}

static void write_number(struct buffer *payload, uint64_t number, size_t size)
{
    buffer_append(payload, &number, size);
}

/* Each item takes some bytes, which bounds what a false count can allocate. */
static size_t read_count(struct reader *payload)
{
    size_t count = reader_number(payload, 2);
    if (count > payload->left)
        reader_fail(payload);
    return payload->failed ? 0 : count;
}

static void write_string(struct buffer *payload, const char *text)
{
    buffer_add(payload, text ? text : "");
    buffer_append(payload, "", 1);
}

static const char *read_string(struct reader *payload, struct arena *arena)
{
    const char *text = reader_string(payload);
    return *text ? arena_string(arena, text) : NULL;
}

void source_calls_write(struct buffer *payload, const struct source_call *calls, size_t count)
{
    write_number(payload, count, 2);
    for (size_t i = 0; i < count; i++) {
        write_number(payload, calls[i].line, 4);
        write_number(payload, calls[i].column, 4);
        write_number(payload, calls[i].language, 1);
        write_number(payload, calls[i].is_name_guessed, 1);
        write_string(payload, calls[i].function);
        write_string(payload, calls[i].file);
    }
}

void source_calls_read(struct reader *payload, struct arena *arena, struct site *site)
{
    size_t count = read_count(payload);
    struct source_call *calls = arena_alloc(arena, count * sizeof *calls);
    for (size_t i = 0; i < count; i++) {
        calls[i].line = reader_number(payload, 4);
        calls[i].column = reader_number(payload, 4);
        uint64_t language = reader_number(payload, 1);
        calls[i].language = language <= LANGUAGE_GO ? language : LANGUAGE_OTHER;
        calls[i].is_name_guessed = reader_number(payload, 1);
        calls[i].function = read_string(payload, arena);
        calls[i].file = read_string(payload, arena);
    }
    if (payload->failed)
        return;
    site->calls = calls;
    site->call_count = count;
}

static void write_names(struct buffer *payload, const struct name_list *list)
{
    write_number(payload, list->count, 2);
    for (size_t i = 0; i < list->count; i++)
        write_string(payload, list->names[i]);
}

static struct name_list read_names(struct reader *payload, struct arena *arena)
{
    struct name_list list = {.count = read_count(payload)};
    list.names = arena_alloc(arena, list.count * sizeof *list.names);
    for (size_t i = 0; i < list.count; i++)
        list.names[i] = arena_string(arena, reader_string(payload));
    return list;
}

static void write_target(struct buffer *payload, const struct call_target *target)
{
    write_string(payload, target->name);
    write_number(payload, target->address, 8);
    write_number(payload, target->kind, 1);
}

static struct call_target read_target(struct reader *payload, struct arena *arena)
{
    struct call_target target = {read_string(payload, arena)};
    target.address = reader_number(payload, 8);
    uint64_t kind = reader_number(payload, 1);
    target.kind = kind <= TARGET_IN_CODE ? kind : TARGET_OWN;
    return target;
}

void site_facts_write(struct buffer *payload, const struct site_facts *facts)
{
    write_names(payload, &facts->symbols);
    write_number(payload, facts->start, 8);
    write_target(payload, &facts->target);
    write_number(payload, facts->twin_count, 2);
    for (size_t i = 0; i < facts->twin_count; i++) {
        const struct call_twin *twin = &facts->twins[i];
        write_string(payload, twin->symbol);
        write_target(payload, &twin->target);
        source_calls_write(payload, twin->site.calls, twin->site.call_count);
        write_number(payload, twin->site.lacks_own_dwarf, 1);
    }
}

struct site_facts site_facts_read(struct reader *payload, struct arena *arena)
{
    struct site_facts facts = {read_names(payload, arena)};
    facts.start = reader_number(payload, 8);
    facts.target = read_target(payload, arena);
    facts.twin_count = read_count(payload);
    facts.twins = arena_alloc(arena, facts.twin_count * sizeof *facts.twins);
    for (size_t i = 0; i < facts.twin_count && !payload->failed; i++) {
        struct call_twin *twin = &facts.twins[i];
        twin->symbol = arena_string(arena, reader_string(payload));
        twin->target = read_target(payload, arena);
        source_calls_read(payload, arena, &twin->site);
        twin->site.lacks_own_dwarf = reader_number(payload, 1);
        twin->site.twin = twin->symbol;
        if (!twin->site.call_count)
            reader_fail(payload);
    }
    return facts;
}

void call_node_write(struct buffer *payload, const struct call_node *node)
{
    write_target(payload, &node->target);
    write_number(payload, node->kind, 1);
    write_number(payload, node->is_replaceable, 1);
    write_names(payload, &node->symbols);
    write_number(payload, node->jump_count, 2);
    for (size_t i = 0; i < node->jump_count; i++) {
        const struct call_jump *jump = &node->jumps[i];
        write_target(payload, &jump->target);
        write_number(payload, jump->is_folding, 1);
        write_number(payload, jump->site.kind == SITE_RETURN, 1);
        write_number(payload, jump->site.offset, 8);
        source_calls_write(payload, jump->site.calls, jump->site.call_count);
    }
}

struct call_node call_node_read(struct reader *payload, struct arena *arena)
{
    struct call_node node = {read_target(payload, arena)};
    uint64_t kind = reader_number(payload, 1);
    node.kind = kind <= NODE_COMPLETE ? kind : NODE_UNKNOWN;
    node.is_replaceable = reader_number(payload, 1) && node.target.name;
    node.symbols = read_names(payload, arena);
    if (node.kind == NODE_IMPORTED && node.symbols.count != 1)
        reader_fail(payload);
    node.jump_count = read_count(payload);
    node.jumps = arena_alloc(arena, node.jump_count * sizeof *node.jumps);
    for (size_t i = 0; i < node.jump_count && !payload->failed; i++) {
        struct call_jump *jump = &node.jumps[i];
        jump->target = read_target(payload, arena);
        jump->is_folding = reader_number(payload, 1);
        jump->site.kind = reader_number(payload, 1) ? SITE_RETURN : SITE_PC;
        jump->site.offset = reader_number(payload, 8);
        source_calls_read(payload, arena, &jump->site);
    }
    return node;
}
