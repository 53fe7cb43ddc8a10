#include "backtracer/report/json/heap.h"

#include <string.h>

#include "backtracer/report/heap_summary.h"

enum {
    LIST_MAX = 40 /* more than a summary of ours has in any list */
};

enum field_kind {
    INTEGER,
    NONZERO, /* an integer that is left out when it is 0 */
    ADDRESS,
    STRING,
    FLAG,
    EMBEDDED, /* a struct whose fields stand among its owner's */
    OBJECT,   /* a pointer to a struct */
    LIST,
};

/* One table for each struct serves both directions. The rows are in the order of writing. */
struct field {
    const char *key;
    enum field_kind kind;
    size_t offset;
    const struct field *fields; /* of the struct that it holds, which has `size` */
    size_t size;
    bool stands_alone; /* if it is set, the later fields do not apply */
};

/* The layout of every list in a summary. */
struct list {
    char *all;
    size_t count;
};

#define AT(type, member) offsetof(struct heap_##type, member)
#define OF(type) type##_fields, sizeof(struct heap_##type)

static const struct field node_fields[] = {
    {"root", STRING, AT(node, root), .stands_alone = true},
    {"address", ADDRESS, AT(node, address)},
    {"size", INTEGER, AT(node, size)},
    {"type", STRING, AT(node, type)},
    {0},
};

static const struct field pointer_fields[] = {
    {"omitted", NONZERO, AT(pointer, omitted), .stands_alone = true},
    {"", EMBEDDED, AT(pointer, from), OF(node)},
    {"offset", INTEGER, AT(pointer, offset)},
    {"to", ADDRESS, AT(pointer, to)},
    {0},
};

static const struct field retainer_fields[] = {
    {"", EMBEDDED, AT(retainer, node), OF(node)},
    {"retained_objects", INTEGER, AT(retainer, objects)},
    {"retained_bytes", INTEGER, AT(retainer, bytes)},
    {"path", LIST, AT(retainer, path), OF(pointer)},
    {0},
};

static const struct field leak_fields[] = {
    {"", EMBEDDED, 0, OF(retainer)},
    {"members", NONZERO, AT(retainer, cycle_members)},
    {"pointers", LIST, AT(retainer, cycle), OF(pointer)},
    {0},
};

static const struct field class_fields[] = {
    {"type", STRING, AT(class, type)},
    {"size", NONZERO, AT(class, size)},
    {"objects", INTEGER, AT(class, objects)},
    {"bytes", INTEGER, AT(class, bytes)},
    {0},
};

static const struct field totals_fields[] = {
    {"objects", INTEGER, AT(totals, objects)},
    {"bytes", INTEGER, AT(totals, bytes)},
    {"totals", LIST, AT(totals, classes), OF(class)},
    {0},
};

static const struct field holders_fields[] = {
    {"", EMBEDDED, AT(holders, object), OF(retainer)},
    {"dominator", OBJECT, AT(holders, dominator), OF(node)},
    {"pointers", LIST, AT(holders, pointers), OF(pointer)},
    {"pointer_count", INTEGER, AT(holders, pointer_count)},
    {0},
};

static const struct field unreachable_fields[] = {
    {"", EMBEDDED, AT(unreachable, totals), OF(totals)},
    {"lost_count", INTEGER, AT(unreachable, lost_count)},
    {"lost", LIST, AT(unreachable, lost), leak_fields, sizeof(struct heap_retainer)},
    {"cycle_count", INTEGER, AT(unreachable, cycle_count)},
    {"cycles", LIST, AT(unreachable, cycles), leak_fields, sizeof(struct heap_retainer)},
    {0},
};

static const struct field dangling_fields[] = {
    {"register", STRING, AT(dangling, register_name)},
    {"address", ADDRESS, AT(dangling, address)},
    {"size", INTEGER, AT(dangling, size)},
    {"offset", INTEGER, AT(dangling, offset)},
    {0},
};

static const struct field corruption_fields[] = {
    {"chunk", ADDRESS, AT(corruption, chunk)},
    {"before", OBJECT, AT(corruption, before), OF(node)},
    {0},
};

static const struct field summary_fields[] = {
    {"allocator", STRING, AT(summary, allocator)},
    {"partial", FLAG, AT(summary, is_partial)},
    {"arenas", INTEGER, AT(summary, arenas)},
    {"free_bytes", INTEGER, AT(summary, free_bytes)},
    {"pointers", INTEGER, AT(summary, pointers)},
    {"", EMBEDDED, AT(summary, totals), OF(totals)},
    {"corruption", OBJECT, AT(summary, corruption), OF(corruption)},
    {"dangling", LIST, AT(summary, dangling), OF(dangling)},
    {"retainers", LIST, AT(summary, retainers), OF(retainer)},
    {"holders", OBJECT, AT(summary, holders), OF(holders)},
    {"unreachable", OBJECT, AT(summary, unreachable), OF(unreachable)},
    {0},
};

/* A member's value. It is copied, since a struct may not be reached through another's type. */
union value {
    int64_t integer;
    bool flag;
    const void *pointer;
    struct list list;
};

static size_t size_of(enum field_kind kind)
{
    return kind == FLAG ? sizeof(bool) : kind == LIST ? sizeof(struct list) : sizeof(int64_t);
}

/* The tables bound the depth, whatever the JSON's is. Returns `into`. */
static void *read_fields(void *into, const struct field *fields, struct json *object,
                         struct arena *arena)
{
    for (const struct field *at = fields; at->key; at++) {
        union value value = {.list = {0}};
        struct json *member;
        switch (at->kind) {
        case INTEGER:
        case NONZERO:
            value.integer = json_integer_of(object, at->key);
            break;
        case ADDRESS:
            value.integer = (int64_t)json_address_of(object, at->key);
            break;
        case STRING:
            value.pointer = json_string_of(object, at->key);
            break;
        case FLAG:
            value.flag = json_flag_of(object, at->key);
            break;
        case EMBEDDED:
            read_fields((char *)into + at->offset, at->fields, object, arena);
            continue;
        case OBJECT:
            member = json_member(object, at->key, JSON_IS_OBJECT);
            if (member)
                value.pointer =
                    read_fields(arena_alloc(arena, at->size), at->fields, member, arena);
            break;
        case LIST:
            member = json_member(object, at->key, JSON_IS_ARRAY);
            value.list.count = MIN(json_length(member), LIST_MAX);
            value.list.all = member ? arena_alloc(arena, value.list.count * at->size) : NULL;
            for (size_t i = 0; i < value.list.count; i++)
                read_fields(value.list.all + i * at->size, at->fields, json_element(member, i),
                            arena);
        }
        memcpy((char *)into + at->offset, &value, size_of(at->kind));
    }
    return into;
}

void heap_json_read(struct report *report, struct json *tree)
{
    struct json *summary =
        json_member(json_member(tree, "heap", JSON_IS_OBJECT), "summary", JSON_IS_OBJECT);
    if (summary)
        report->heap_summary = read_fields(arena_alloc(&report->arena, sizeof(struct heap_summary)),
                                           summary_fields, summary, &report->arena);
}

static void write_object(struct json_writer *json, const char *key, const struct field *fields,
                         const void *from);

static void write_fields(struct json_writer *json, const struct field *fields, const char *from)
{
    for (const struct field *at = fields; at->key; at++) {
        union value value = {.list = {0}};
        memcpy(&value, from + at->offset, size_of(at->kind));
        switch (at->kind) {
        case INTEGER:
            json_put_integer(json, at->key, value.integer);
            break;
        case NONZERO:
            json_put_nonzero(json, at->key, value.integer);
            break;
        case ADDRESS:
            json_put_address(json, at->key, (uint64_t)value.integer);
            break;
        case STRING:
            json_put_string(json, at->key, value.pointer);
            break;
        case FLAG:
            json_put_flag(json, at->key, value.flag);
            break;
        case EMBEDDED:
            write_fields(json, at->fields, from + at->offset);
            break;
        case OBJECT:
            write_object(json, at->key, at->fields, value.pointer);
            break;
        case LIST:
            if (!value.list.all)
                break;
            json_open_array(json, at->key);
            for (size_t i = 0; i < value.list.count; i++)
                write_object(json, NULL, at->fields, value.list.all + i * at->size);
            json_close_array(json);
        }
        if (at->stands_alone && value.integer)
            return;
    }
}

static void write_object(struct json_writer *json, const char *key, const struct field *fields,
                         const void *from)
{
    if (!from)
        return;
    json_open_object(json, key);
    write_fields(json, fields, from);
    json_close_object(json);
}

/* In a report that was read back, it is one of the other fields, graph and all. */
void heap_json_write(struct json_writer *json, const struct report *report,
                     void (*write_graph)(struct json_writer *json, void *graph), void *graph)
{
    if (!report->heap_summary || report->source)
        return;
    json_open_object(json, "heap");
    write_object(json, "summary", summary_fields, report->heap_summary);
    if (write_graph)
        write_graph(json, graph);
    json_close_object(json);
}
