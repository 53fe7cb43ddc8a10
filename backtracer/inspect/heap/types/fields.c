/* The name of the member that an edge leaves by. */
#include "backtracer/inspect/heap/types/types.h"
#include "backtracer/inspect/heap/types/typing.h"

enum {
    WORD = sizeof(uint64_t),
    /* Each level adds two at most, and there are the start and a last subscript. */
    PARTS_MAX = 2 * LAYOUT_NESTING_MAX + 2
};

static const char subscript[] = "[...]";

/* It is put together only the first time that it is met. */
struct field_path {
    const char *parts[PARTS_MAX];
    size_t count;
    const struct layout *leaf;
};

/* A path starts at a variable, or else at the outermost record that is the program's. */
static void descend(const struct layouts *layouts, uint32_t number, uint64_t offset,
                    struct field_path *path)
{
    for (int depth = 0; number && depth < LAYOUT_NESTING_MAX; depth++) {
        const struct layout *layout = path->leaf = &layouts->all[number];
        uint32_t stride = layouts->all[layout->is.target].is.size;
        const struct layout_member *member;
        if (layout->is.kind == LAYOUT_ARRAY && stride) {
            if (path->count)
                path->parts[path->count++] = subscript;
            offset %= stride;
            number = layout->is.target;
        } else if ((member = layouts_member_at(layouts, layout, offset))) {
            if (!path->count && !(layout->is.flags & LAYOUT_IS_LIBRARY))
                path->parts[path->count++] = layout->name;
            if (path->count && *member->name) {
                path->parts[path->count++] = ".";
                path->parts[path->count++] = member->name;
            }
            offset -= member->offset;
            number = member->layout;
        } else {
            return;
        }
    }
}

/* A string or a vector of numbers has no items that a path could go on to. */
static bool leads_to_items(const struct heap *heap, const struct layout *leaf, uint32_t edge)
{
    const struct heap_typing *typing = heap->typing;
    const struct layout *all = typing->layouts.all;
    if (leaf->is.kind != LAYOUT_POINTER)
        return false;
    uint32_t target = typing->marks[heap->edges[edge].to] & MARK_LAYOUT;
    if (all[target].is.kind == LAYOUT_ARRAY)
        return all[all[target].is.target].is.kind != LAYOUT_SCALAR &&
               (target == leaf->is.array || (leaf->is.flags & LAYOUT_LEADS_TO_ITEMS));
    return leaf->is.link && target == leaf->is.target;
}

static const char *spell(struct heap_typing *typing, const struct field_path *path)
{
    uint64_t key = 0;
    for (size_t i = 0; i < path->count; i++) {
        key = (key ^ (uintptr_t)path->parts[i]) * UINT64_C(0x9e3779b97f4a7c15);
        key ^= key >> 32;
    }
    char *name = address_table_get(&typing->field_names, key);
    if (!name) {
        AUTO_BUFFER struct buffer text = {0};
        for (size_t i = 0; i < path->count && text.length < LAYOUT_NAME_MAX; i++)
            buffer_add(&text, path->parts[i]);
        name = arena_string(&typing->arena, buffer_text(&text));
        address_table_put(&typing->field_names, key, name);
    }
    return name;
}

/* The scan takes any word for a pointer. Text is none, nor is a number that leads into an object.
 */
static bool may_point(const struct layout *leaf, struct heap_edge edge)
{
    if (leaf->is.kind == LAYOUT_POINTER || leaf->is.kind == LAYOUT_UNION)
        return true;
    return !edge.target_word && (!leaf->is.size || leaf->is.size >= WORD);
}

static struct heap_field field_of_object(const struct heap *heap, uint32_t from, uint32_t edge)
{
    struct heap_typing *typing = heap->typing;
    const struct layout *all = typing->layouts.all;
    uint32_t layout = typing->marks[from] & MARK_LAYOUT;
    if (!layout)
        return (struct heap_field){0};
    uint64_t offset = (uint64_t)heap->edges[edge].word * WORD;
    if (all[layout].is.kind == LAYOUT_ARRAY && all[all[layout].is.target].is.size)
        offset %= all[all[layout].is.target].is.size;

    struct field_path path;
    struct field_place *place =
        &typing->recent_fields[address_hash((uint64_t)layout << 32 ^ offset) % RECENT_FIELDS];
    if (place->layout != layout || place->offset != offset) {
        path.count = 0;
        descend(&typing->layouts, layout, offset, &path);
        *place = (struct field_place){offset, layout, (uint32_t)(path.leaf - all), path.count > 0};
    }
    const struct layout *leaf = &all[place->leaf];
    if (!place->has_name || !may_point(leaf, heap->edges[edge]))
        return (struct heap_field){.is_inner = leaf->is.kind == LAYOUT_POINTER};
    bool has_subscript = leads_to_items(heap, leaf, edge);
    if (!place->names[has_subscript]) {
        path.count = 0;
        descend(&typing->layouts, layout, offset, &path);
        if (has_subscript)
            path.parts[path.count++] = subscript;
        place->names[has_subscript] = spell(typing, &path);
    }
    return (struct heap_field){place->names[has_subscript]};
}

static const char *field_of_root(const struct heap *heap, const struct heap_root *root,
                                 uint32_t edge)
{
    uint64_t offset;
    const struct typed_variable *variable = type_sources_variable(heap, root, edge, &offset);
    if (!variable)
        return NULL;
    struct field_path path = {{variable->name}, 1, heap->typing->layouts.all};
    descend(&heap->typing->layouts, variable->layout, offset, &path);
    if (!may_point(path.leaf, heap->edges[edge]))
        return NULL;
    if (leads_to_items(heap, path.leaf, edge))
        path.parts[path.count++] = subscript;
    return path.count > 1 || root->kind != ROOT_GLOBAL ? spell(heap->typing, &path) : NULL;
}

struct heap_field heap_types_field(const struct heap *heap, uint32_t from, uint32_t edge)
{
    if (!heap->typing || !heap->typing->marks)
        return (struct heap_field){0};
    if (from < heap->object_count)
        return field_of_object(heap, from, edge);
    return (struct heap_field){field_of_root(heap, &heap->roots[from - heap->object_count], edge)};
}
