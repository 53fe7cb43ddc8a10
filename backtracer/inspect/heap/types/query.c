/* What to ask of the debug files about a graph. */
#include "backtracer/base/alloc.h"
#include "backtracer/inspect/heap/types/typing.h"

enum {
    /* An image holds little if its globals lead to less than both. */
    LITTLE_BYTES = 1 << 20,
    LITTLE_OBJECTS = 256,
};

static struct layout_query_image *image_at(const struct heap *heap, struct layout_query *query,
                                           uint64_t address)
{
    const struct process *process = heap->inspection->process;
    for (size_t i = 0; i < query->image_count; i++) {
        if (process->images[i]->start <= address && address < process->images[i]->end)
            return &query->images[i];
    }
    return NULL;
}

static void list_images(const struct heap *heap, struct layout_query *query)
{
    const struct process *process = heap->inspection->process;
    size_t count = MIN(process->image_count, LAYOUT_QUERY_IMAGES_MAX);
    query->images = arena_alloc(&query->arena, count * sizeof *query->images);
    for (size_t i = 0; i < count; i++) {
        const struct image *image = process->images[i];
        bool has_thread_locals = image->is_program && image_segment(image, PT_TLS);
        char *build_id = arena_alloc(&query->arena, BUILD_ID_TEXT_SIZE);
        build_id_format(build_id, reader_over(image->build_id, image->build_id_size));
        query->images[query->image_count++] = (struct layout_query_image){
            {.path = image->path,
             .build_id = *build_id ? build_id : NULL,
             .fd = image->file_was_sought ? image->fd : -1,
             .is_foreign = process->target->is_foreign,
             .root = process->target->root},
            has_thread_locals ? INTEREST_MAJOR : INTEREST_NONE,
            has_thread_locals,
        };
    }
}

static bool holds_much(const struct heap *heap, uint32_t root)
{
    uint32_t found[LITTLE_OBJECTS] = {root};
    size_t count = 1;
    uint64_t bytes = 0;
    for (size_t next = 0; next < count; next++) {
        uint32_t first = heap->first_edge[found[next]], end = heap->first_edge[found[next] + 1];
        if ((bytes += heap_size_of(heap, found[next])) >= LITTLE_BYTES ||
            end - first >= LITTLE_OBJECTS)
            return true;
        for (uint32_t edge = first; edge < end; edge++) {
            size_t known = 0;
            while (known < count && found[known] != heap->edges[edge].to)
                known++;
            if (known == LITTLE_OBJECTS)
                return true;
            found[known] = heap->edges[edge].to;
            count += known == count;
        }
    }
    return false;
}

static void ask_about_root(const struct heap *heap, uint32_t node, struct layout_query *query)
{
    const struct heap_root *root = &heap->roots[node - heap->object_count];
    uint32_t first = heap->first_edge[node], end = heap->first_edge[node + 1];
    if (root->kind != ROOT_GLOBAL || first == end)
        return;
    struct layout_query_image *asked =
        image_at(heap, query, root->address + heap->edges[first].word * sizeof(uint64_t));
    if (!asked)
        return;
    const struct image *image = heap->inspection->process->images[asked - query->images];
    if (asked->interest != INTEREST_MAJOR)
        asked->interest =
            image->is_program || holds_much(heap, node) ? INTEREST_MAJOR : INTEREST_MINOR;
    uint64_t start = roundup(root->address, sizeof(uint64_t)) - image->bias;
    struct offset_list *granules = &asked->granules;
    for (uint32_t edge = first; edge < end; edge++) {
        uint64_t granule =
            (start + heap->edges[edge].word * sizeof(uint64_t)) / LAYOUT_QUERY_GRANULE;
        if (!granules->count || granules->offsets[granules->count - 1] != granule)
            offset_list_add(granules, granule);
    }
}

void type_query_make(const struct heap *heap, struct layout_query *query)
{
    list_images(heap, query);
    for (size_t node = heap->object_count; node < heap_node_count(heap); node++)
        ask_about_root(heap, (uint32_t)node, query);
    for (size_t i = 0; i < query->image_count; i++)
        offset_list_sort(&query->images[i].granules);

    query->classes = arena_alloc(&query->arena, heap->type_count * sizeof *query->classes);
    for (size_t type = 1; type < heap->type_count && query->image_count; type++) {
        struct layout_query_image *asked = image_at(heap, query, heap->vtables[type]);
        if (asked)
            asked->interest = INTEREST_MAJOR;
        query->classes[query->class_count++] = (struct layout_query_class){
            asked ? heap->types[type] : "", asked ? (uint32_t)(asked - query->images) : 0};
    }
}
