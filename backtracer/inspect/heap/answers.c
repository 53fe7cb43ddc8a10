#include "backtracer/inspect/heap/answers.h"

#include "backtracer/base/alloc.h"
#include "backtracer/base/json/tree.h"
#include "backtracer/inspect/heap/graph_json.h"
#include "backtracer/inspect/heap/islands.h"
#include "backtracer/inspect/heap/retainers.h"

enum {
    WORD = sizeof(uint64_t),
    PATH_END_STEPS = 6, /* kept at each end of a long path */
    LISTED_MAX = 16,    /* of an object's holders, or a cycle's pointers */
};

struct answers {
    const struct heap *heap;
    struct json_writer *json;
    struct reach reach;
    struct ranking lost;
    struct ranking cycles;
    int64_t lost_count;
    int64_t cycle_count;
};

static void write_totals(const struct answers *answers, bool only_unreachable)
{
    const struct heap *heap = answers->heap;
    CLEANUP(address_table_deinit) struct address_table by_class = {0};
    AUTO_FREE struct ranked *classes = NULL;
    size_t count = 0;
    size_t capacity = 0;
    struct ranked all = {0};
    for (uint32_t node = 0; node < heap->object_count; node++) {
        if (only_unreachable && answers->reach.via[node] != NO_NODE)
            continue;
        uintptr_t number = (uintptr_t)address_table_get(&by_class, heap_class_of(heap, node));
        if (!number) {
            classes = alloc_grow(classes, &capacity, count + 1, sizeof *classes);
            classes[count] = (struct ranked){.node = node};
            address_table_put(&by_class, heap_class_of(heap, node), (void *)(number = ++count));
        }
        struct ranked *sums[] = {&classes[number - 1], &all};
        for (size_t i = 0; i < COUNT_OF(sums); i++) {
            sums[i]->objects++;
            sums[i]->bytes += heap_size_of(heap, node);
        }
    }
    struct ranking ranking = {0};
    for (size_t i = 0; i < count; i++)
        ranking_offer(&ranking, classes[i]);

    struct json_writer *json = answers->json;
    json_put_integer(json, "objects", all.objects);
    json_put_integer(json, "bytes", (int64_t)all.bytes);
    json_open_array(json, "totals");
    for (const struct ranked *at = ranking.entries; at < ranking.entries + ranking.count; at++) {
        json_open_object(json, NULL);
        json_put_string(json, "type", heap->types[heap->objects[at->node].type]);
        if (!heap->objects[at->node].type)
            json_put_integer(json, "size", (int64_t)heap_size_of(heap, at->node));
        json_put_integer(json, "objects", at->objects);
        json_put_integer(json, "bytes", (int64_t)at->bytes);
        json_close_object(json);
    }
    json_close_array(json);
}

/* A node, and where in it the pointer is that leads on. */
static void write_pointer(const struct answers *answers, uint32_t from, uint32_t edge)
{
    const struct heap *heap = answers->heap;
    json_open_object(answers->json, NULL);
    graph_json_write_node(heap, answers->json, from);
    graph_json_write_edge(heap, answers->json, edge);
    json_close_object(answers->json);
}

static void write_step(const struct answers *answers, uint32_t to)
{
    uint32_t from = answers->reach.via[to];
    uint32_t edge = answers->heap->first_edge[from];
    while (answers->heap->edges[edge].to != to)
        edge++;
    write_pointer(answers, from, edge);
}

static void write_path(const struct answers *answers, uint32_t node)
{
    const uint32_t *via = answers->reach.via;
    size_t length = 0;
    for (uint32_t at = node; via[at] != NO_NODE && via[at] != at; at = via[at])
        length++;
    size_t omitted = length > 2 * PATH_END_STEPS + 1 ? length - 2 * PATH_END_STEPS : 0;
    uint32_t targets[2 * PATH_END_STEPS + 1];
    size_t kept = 0;
    for (uint32_t at = node, step = 0; step < length; at = via[at], step++) {
        if (step < PATH_END_STEPS || step >= PATH_END_STEPS + omitted)
            targets[kept++] = at;
    }
    json_open_array(answers->json, "path");
    while (kept--) {
        write_step(answers, targets[kept]);
        if (omitted && kept == PATH_END_STEPS) {
            json_open_object(answers->json, NULL);
            json_put_integer(answers->json, "omitted", (int64_t)omitted);
            json_close_object(answers->json);
        }
    }
    json_close_array(answers->json);
}

static void write_retainer(const struct answers *answers, uint32_t node)
{
    graph_json_write_node(answers->heap, answers->json, node);
    json_put_integer(answers->json, "retained_objects", answers->reach.retained_objects[node]);
    json_put_integer(answers->json, "retained_bytes", (int64_t)answers->reach.retained_bytes[node]);
    write_path(answers, node);
}

static void write_retainers(const struct answers *answers)
{
    struct ranking ranking = retainers_rank(answers->heap, &answers->reach);
    json_open_array(answers->json, "retainers");
    for (size_t i = 0; i < ranking.count; i++) {
        json_open_object(answers->json, NULL);
        write_retainer(answers, ranking.entries[i].node);
        json_close_object(answers->json);
    }
    json_close_array(answers->json);
}

static void rank_island(void *argument, const struct island *island)
{
    struct answers *answers = argument;
    *(island->is_cycle ? &answers->cycle_count : &answers->lost_count) += 1;
    ranking_offer(island->is_cycle ? &answers->cycles : &answers->lost,
                  (struct ranked){island->bytes, island->first, island->objects, island->members});
}

/* The pointers among a cycle's members, from those nearest to the first. */
static void write_cycle_pointers(const struct answers *answers, uint32_t first,
                                 const uint32_t *components)
{
    const struct heap *heap = answers->heap;
    uint32_t members[LISTED_MAX + 1] = {first};
    size_t member_count = 1;
    size_t written = 0;
    json_open_array(answers->json, "pointers");
    for (size_t m = 0; m < member_count; m++) {
        for (uint32_t i = heap->first_edge[members[m]];
             i < heap->first_edge[members[m] + 1] && written < LISTED_MAX; i++) {
            uint32_t to = heap->edges[i].to;
            if (components[to] != components[first] || to == members[m])
                continue;
            write_pointer(answers, members[m], i);
            written++;
            size_t seen = 0;
            while (seen < member_count && members[seen] != to)
                seen++;
            if (seen == member_count)
                members[member_count++] = to;
        }
    }
    json_close_array(answers->json);
}

static void write_islands(const struct answers *answers, const char *key,
                          const struct ranking *ranking, const uint32_t *components)
{
    struct json_writer *json = answers->json;
    json_open_array(json, key);
    for (const struct ranked *at = ranking->entries; at < ranking->entries + ranking->count; at++) {
        json_open_object(json, NULL);
        graph_json_write_node(answers->heap, json, at->node);
        json_put_integer(json, "retained_objects", at->objects);
        json_put_integer(json, "retained_bytes", (int64_t)at->bytes);
        if (at->members > 1) {
            json_put_integer(json, "members", at->members);
            write_cycle_pointers(answers, at->node, components);
        }
        json_close_object(json);
    }
    json_close_array(json);
}

static void write_unreachable(struct answers *answers)
{
    AUTO_FREE uint32_t *components = NULL;
    islands_visit(answers->heap, &answers->reach, &components, rank_island, answers);
    json_open_object(answers->json, "unreachable");
    write_totals(answers, true);
    json_put_integer(answers->json, "lost_count", answers->lost_count);
    write_islands(answers, "lost", &answers->lost, components);
    json_put_integer(answers->json, "cycle_count", answers->cycle_count);
    write_islands(answers, "cycles", &answers->cycles, components);
    json_close_object(answers->json);
}

static void write_holders(const struct answers *answers, uint32_t asked)
{
    const struct heap *heap = answers->heap;
    struct json_writer *json = answers->json;
    json_open_object(json, "holders");
    write_retainer(answers, asked);
    if (answers->reach.dominator[asked] != NO_NODE) {
        json_open_object(json, "dominator");
        graph_json_write_node(heap, json, answers->reach.dominator[asked]);
        json_close_object(json);
    }
    int64_t count = 0;
    json_open_array(json, "pointers");
    /* Backwards, so that the roots come first. */
    for (uint32_t from = (uint32_t)heap_node_count(heap); from-- > 0;) {
        for (uint32_t i = heap->first_edge[from]; i < heap->first_edge[from + 1]; i++) {
            if (heap->edges[i].to == asked && from != asked && count++ < LISTED_MAX)
                write_pointer(answers, from, i);
        }
    }
    json_close_array(json);
    json_put_integer(json, "pointer_count", count);
    json_close_object(json);
}

static void write_damage(const struct heap *heap, struct json_writer *json)
{
    if (heap->bad_chunk) {
        json_open_object(json, "corruption");
        json_put_address(json, "chunk", heap->bad_chunk);
        if (heap->before_bad_chunk.address) {
            json_open_object(json, "before");
            json_put_address(json, "address", heap->before_bad_chunk.address);
            json_put_integer(json, "size", (int64_t)heap->before_bad_chunk.words * WORD);
            json_close_object(json);
        }
        json_close_object(json);
    }
    json_open_array(json, "dangling");
    for (const struct heap_watch *at = heap->watches; at < heap->watches + heap->watch_count;
         at++) {
        if (!at->block || !at->name)
            continue;
        json_open_object(json, NULL);
        json_put_string(json, "register", at->name);
        json_put_address(json, "address", at->block);
        json_put_integer(json, "size", (int64_t)at->block_size);
        json_put_integer(json, "offset", (int64_t)(at->address - at->block));
        json_close_object(json);
    }
    json_close_array(json);
}

void answers_add_to_report(const struct heap *heap, uint32_t asked, struct report *report)
{
    AUTO_BUFFER struct buffer text = {0};
    CLEANUP(json_writer_deinit) struct json_writer json;
    json_writer_init(&json, &text);
    struct answers answers = {heap, &json};
    reach_init(&answers.reach, heap);

    json_open_object(&json, NULL);
    json_put_string(&json, "allocator", heap->allocator);
    json_put_flag(&json, "partial", heap->is_partial);
    json_put_integer(&json, "arenas", (int64_t)heap->arena_count);
    json_put_integer(&json, "free_bytes", (int64_t)heap->free_bytes);
    json_put_integer(&json, "pointers", (int64_t)heap->edge_count);
    write_totals(&answers, false);
    write_damage(heap, &json);
    write_retainers(&answers);
    if (asked != NO_NODE)
        write_holders(&answers, asked);
    if (!heap->is_partial)
        write_unreachable(&answers);
    json_close_object(&json);
    reach_deinit(&answers.reach);
    report->heap_summary = alloc_check(json_tree_parse(text.bytes));
}
